// Uses the server at OPENAI_BASE_URL through OpenAI's package, and prints what it got.
import { createRequire } from "node:module";

const { OpenAI } = createRequire(`${process.argv[2]}/`)("openai");
const client = new OpenAI({ maxRetries: 0 });
const completions = client.chat.completions;
const asking = (content, model = "openai:mock") => ({ model, messages: [{ role: "user", content }] });
const seen = {};

seen.whole = (await completions.create(asking("Hi"))).choices[0].message.content;

const stream = completions.stream({ ...asking("Hi"), stream_options: { include_usage: true } });
seen.pieces = [];
stream.on("content", (piece) => seen.pieces.push(piece));
seen.tokens = (await stream.finalChatCompletion()).usage.total_tokens;

const weather = {
  name: "weather",
  parameters: { type: "object", properties: { city: { type: "string" } } },
  parse: JSON.parse,
  function: ({ city }) => `rain in ${city}`,
};
const tools = [{ type: "function", function: weather }];
seen.with_tool = await completions.runTools({ ...asking("Oslo?"), tools, stream: true }).finalContent();

seen.cited = await completions.stream(asking("Which port?", "document-rag/kiln")).finalContent();

seen.broken = "";
try {
  for await (const chunk of await completions.create({ ...asking("Break"), stream: true })) {
    seen.broken += chunk.choices[0].delta.content;
  }
} catch (error) {
  seen.raised = error instanceof OpenAI.APIError;
}

seen.refused = await completions.create({ ...asking("Hi"), n: 2 }).catch((error) => error.param);

const { data: models } = await client.models.list();
const { data } = await client.embeddings.create({ model: models.at(-1).id, input: "a dog" });
seen.dimensions = data[0].embedding.length;
seen.length = Math.round(1000 * Math.hypot(...data[0].embedding)) / 1000;

console.log(JSON.stringify(seen));
