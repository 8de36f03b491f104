// A coding agent on the Vercel AI SDK. The address of OpenAI is in the code, where only the fetch hook finds it.
import { spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { jsonSchema, stepCountIs, streamText, tool } from "ai";

const MODELS = {
  anthropic: () => createAnthropic()("claude-sonnet-4-5"),
  openai: () => createOpenAI({ baseURL: "https://api.openai.com/v1" })("gpt-4.1"),
};

function taking(names, execute) {
  const properties = Object.fromEntries(names.map((name) => [name, { type: "string" }]));
  return tool({ inputSchema: jsonSchema({ type: "object", properties, required: names }), execute });
}

const [vendor, prompt] = process.argv.slice(2);
const result = streamText({
  model: MODELS[vendor](),
  prompt,
  stopWhen: stepCountIs(10),
  tools: {
    read: taking(["path"], ({ path }) => readFileSync(path, "utf8")),
    edit: taking(["path", "old", "new"], (input) => {
      writeFileSync(input.path, readFileSync(input.path, "utf8").replace(input.old, input.new));
      return "Edited.";
    }),
    shell: taking(["command"], ({ command }) => {
      const { stdout, stderr } = spawnSync(command, { shell: true, encoding: "utf8" });
      return stdout + stderr;
    }),
  },
});
console.log(await result.text);
