"""Chats with the RAG services and the agent."""

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from serve_app.conversation import latest_turns, tokens_of
from serve_app.events import Source
from serve_app.knowledge.follow_up import topic_of
from serve_app.openai_api.footer import footer, without_footer
from serve_app.requests import Message
from serve_app.tokens import estimate_tokens
from tests.agent.support import act, in_turn
from tests.openai_api.support import WEATHER, assistant, user
from tests.support.provider import answer

RAG = ["document-rag/kiln", "graph-rag/kiln"]
PORT = [user("Which port does it use?"), assistant("The server listens on port 7421.")]
FAILS = [user("What happens when a job fails?"), assistant("It is run again up to five times.")]
BACKUP = [user("How do I make a backup?"), assistant("Copy the state folder.")]


@pytest.mark.parametrize("model", RAG)
def test_sources_are_shown_and_not_sent_back_to_the_model(complete, provider, model):
    provider.play(answer("Port 7421 [", "1]."))
    message = (reply := complete(model=model, messages=PORT[:1])).choices[0].message
    assert message.content == "Port 7421 [1].\n\n**Sources**\n\n- [1] Kiln manual, manual.md"
    assert reply.model == model

    complete(model=model, messages=[PORT[0], assistant(message.content + "\n"), user("Why?")])
    assert provider.calls[1].body["messages"][1:3] == [PORT[0], assistant("Port 7421 [1].")]


def test_the_passages_come_as_data_too(create):
    asked = {"model": RAG[0], "messages": PORT[:1]}
    sources = create(**asked).headwater_sources
    assert "7421" in sources[0]["text"]
    assert list(create(**asked, stream=True))[-1].model_extra == {"headwater_sources": sources}


@pytest.mark.parametrize("model", [*RAG, "agent"])
def test_tools_that_are_only_offered_go_unused(create, provider, model):
    [choice] = create(model=model, messages=PORT[:1], tools=[WEATHER]).choices
    assert choice.message.content.startswith("Hello, world")
    assert "weather" not in str(provider.calls[0].body)


@pytest.mark.parametrize("model", [RAG[0], "agent"])
@pytest.mark.parametrize(("asked", "sent"), [(100, 100), (4096, 2048)])
def test_the_token_limit_leaves_half_the_window(create, provider, model, asked, sent):
    create(model=model, messages=PORT[:1], max_tokens=asked)
    assert provider.calls[0].body["max_tokens"] == sent
    assert model == "agent" or "7421" in provider.calls[0].prompt


@pytest.mark.parametrize("model", RAG)
@pytest.mark.parametrize(
    ("earlier", "question", "expected"),
    [
        (PORT, "How do I change that?", "7421"),
        (PORT + BACKUP, "Tell me more", "`state`"),
        ([*FAILS, user("Is that so?"), assistant("Yes.")], "Why?", "doubles"),
        (PORT, "I forgot my login", "passwd"),
        (FAILS, "What does KX-9020 mean?", "clock"),
    ],
)
def test_retrieval_follows_the_conversation(create, provider, model, earlier, question, expected):
    reply = create(model=model, messages=[*earlier, user(question)])
    assert expected in reply.headwater_sources[0]["text"]
    assert len(provider.calls) == 1


@pytest.mark.parametrize("model", RAG)
def test_a_new_topic_that_seems_to_point_back_keeps_its_best_match(create, model):
    question = user("Does it run on Windows?")
    best = create(model=RAG[0], messages=[question]).headwater_sources[0]["text"]
    found = create(model=model, messages=[*FAILS, question]).headwater_sources
    assert best in [source["text"] for source in found[: 2 if model == RAG[0] else 3]]


@pytest.mark.parametrize("model", [*RAG, "agent"])
def test_a_long_chat_loses_its_oldest_turns_and_nothing_else(create, provider, model):
    turns = [say(f"turn {n} " * 10) for n in range(200) for say in (user, assistant)]
    question = "Which port does it use? " * 20
    create(model=model, messages=[{"role": "system", "content": "Rhyme."}, *turns, user(question)])
    system, *kept, last = provider.calls[0].body["messages"]
    assert system["content"].endswith("\n\nRhyme.")
    assert kept == turns[-len(kept) :]
    assert kept[0]["role"] == "user"
    assert question in last["content"]
    assert model == "agent" or "7421" in last["content"]
    assert estimate_tokens(provider.calls[0].prompt) <= 4096 - 1024


def test_system_messages_that_leave_no_room_are_refused(create):
    with pytest.raises(openai.APIStatusError, match=r"413.*system messages"):
        create(model=RAG[0], messages=[{"role": "system", "content": "9" * 4000}, user("Hi")])


def test_the_agents_steps_are_reasoning(complete, provider):
    search = act("search_documents", question="Which port?")
    provider.play(in_turn(search, "7421 [1]", "Final Answer: It is 7421 [1]."))
    message = complete(model="agent/kiln", messages=[*FAILS, PORT[0]]).choices[0].message
    assert message.reasoning_content == (
        "I need search_documents.\n\n"
        'Calling search_documents {"question":"Which port?"}\n\n7421 [1]\n\n'
    )
    assert message.content.startswith("It is 7421 [1].\n\n**Sources**\n\n- [1] Kiln manual")
    assert provider.calls[2].body["messages"][1:3] == FAILS


def test_an_answer_without_citations_lists_every_document_as_text():
    plain, marked = Source("a_b.pdf", "", "", 1, 4), Source("x", "![i](u)\n<b> _a_", "", 1)
    assert footer([plain, marked, plain], "See `list[2]`.").splitlines()[4:] == [
        "- [1, 3] a_b.pdf, page 4",
        r"- [2] !\[i\](u) \<b> \_a\_, x",
    ]


def test_a_models_own_list_of_sources_stays():
    text = "Yes.\n\n**Sources**\n\n- [1] A book\n\nAnd more."
    assert without_footer(text) == text


@given(st.text(), st.lists(st.builds(Source, st.text(), st.text(), st.text(), st.just(1.0))))
def test_any_footer_comes_off_again(text, sources):
    assert without_footer(text + footer(sources, text)) == text


TURNS = st.builds(
    lambda role, word, count: Message(role=role, content=word * count),
    st.sampled_from(["system", "user", "assistant"]),
    st.text(max_size=5),
    st.integers(0, 100),
)


@given(st.lists(TURNS), st.integers(0, 2000))
def test_the_latest_turns_fit_and_start_with_the_user(messages, room):
    kept = latest_turns(messages, room)
    assert tokens_of(kept) <= room
    assert not kept or kept[0].role == "user"
    assert len(topic_of(messages)) < 2100


def test_a_last_answer_that_is_too_long_is_cut_and_says_so():
    asked, told = Message(role="user", content="Why?"), Message(role="assistant", content="9" * 999)
    question, cut = latest_turns([asked, told], 200)
    assert question == asked
    assert cut.content.startswith("9" * 100)
    assert "cut" in cut.content
