// The services that one can talk to, and the request that each takes.

const rag = (query, { collection, passages }) => ({ query, collection, doc_limit: passages });

export const SERVICES = {
  "document-rag": {
    name: "Documents",
    title: "Ask your documents",
    about: "The answer comes from the passages that best match your question, and cites them.",
    uses: ["collection", "passages"],
    fields: rag,
  },
  "graph-rag": {
    name: "Graph",
    title: "Follow the links",
    about: "For a question that spans documents. It follows the names in them, and draws its path.",
    uses: ["collection", "passages"],
    fields: rag,
  },
  agent: {
    name: "Agent",
    title: "Give the agent a task",
    about: "It works in steps, with its tools, and shows each one.",
    uses: ["collection"],
    fields: (question, { collection }) => ({ question, collection }),
  },
  "text-completion": {
    name: "Model only",
    title: "Talk to the model",
    about: "To get answers from your own files, add them to the library.",
    uses: [],
    fields: (content, _, earlier) => ({ messages: [...earlier, { role: "user", content }] }),
  },
  prompt: {
    name: "Template",
    title: "Fill in a template",
    about: "Type its variables as a JSON object. Any other text is the variable “question”.",
    uses: ["template"],
    // A template's `messages` would follow it, so it gets no earlier turns.
    fields: (text, { template }) => ({ id: template, variables: variablesIn(text), messages: [] }),
  },
};

export function requestFor(question, choices, earlier) {
  const fields = SERVICES[choices.service].fields(question, choices, earlier);
  return { model: choices.model, messages: earlier, ...fields };
}

function variablesIn(text) {
  try {
    if (text.startsWith("{")) return JSON.parse(text);
  } catch {
    // Then it is a question that starts with a brace.
  }
  return { question: text };
}
