// An agent that reads no base-URL variable: `node fixed_address.mjs [URL]`. Its one tool is a shell.
import { execSync } from "node:child_process";

const url = process.argv[2] ?? "https://api.openai.com/v1/chat/completions";
const tools = [{ type: "function", function: { name: "shell", parameters: { type: "object" } } }];
const messages = [{ role: "user", content: "Write a greeting." }];
for (;;) {
  const response = await fetch(url, {
    method: "POST",
    headers: { "content-type": "application/json", authorization: `Bearer ${process.env.OPENAI_API_KEY}` },
    body: JSON.stringify({ model: "gpt-test", messages, tools }),
  });
  if (!response.ok) throw new Error(`status ${response.status}`);
  const { message } = (await response.json()).choices[0];
  if (!message.tool_calls) break;
  messages.push({ role: "assistant", tool_calls: message.tool_calls });
  for (const { id, function: call } of message.tool_calls) {
    const content = execSync(JSON.parse(call.arguments).command).toString();
    messages.push({ role: "tool", tool_call_id: id, content });
  }
}
