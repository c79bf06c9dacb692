"""Uses the server at OPENAI_BASE_URL through LangChain, and prints what it got."""

import json
import math
import operator
from functools import reduce

import openai
from langchain_core.messages import HumanMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from pydantic import BaseModel


@tool
def weather(city: str) -> str:
    """Tells the weather."""
    return f"rain in {city}"


class Weather(BaseModel):
    city: str


chat = ChatOpenAI(model="openai:mock", max_retries=0, stream_usage=True)
seen = {"whole": chat.invoke("Hi").content}

chunks = list(chat.stream("Hi"))
seen["pieces"] = [chunk.content for chunk in chunks if chunk.content]
seen["tokens"] = reduce(operator.add, chunks).usage_metadata["total_tokens"]

with_tools = chat.bind_tools([weather])
asked = reduce(operator.add, with_tools.stream("Oslo?"))
turns = [HumanMessage("Oslo?"), asked, weather.invoke(asked.tool_calls[0])]
seen["with_tool"] = with_tools.invoke(turns).content

seen["structured"] = [
    chat.with_structured_output(Weather, method=method).invoke("Oslo?").city
    for method in ("json_schema", "json_mode", "function_calling")
]
seen["cited"] = ChatOpenAI(model="document-rag/kiln").invoke("Which port?").content

seen["broken"] = ""
try:
    for chunk in chat.stream("Break"):
        seen["broken"] += chunk.content
except openai.APIError:
    seen["raised"] = True

try:
    chat.invoke("Hi", n=2)
except openai.BadRequestError as error:
    seen["refused"] = error.param

embeddings = OpenAIEmbeddings(model="Xenova/all-MiniLM-L6-v2", check_embedding_ctx_length=False)
vector = embeddings.embed_query("a dog")
seen |= {"dimensions": len(vector), "length": round(math.hypot(*vector), 3)}

print(json.dumps(seen))
