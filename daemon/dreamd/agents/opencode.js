// Written by `dreamd init`, which replaces this file. `dreamd uninstall` removes it.
import { execFile } from "node:child_process"

const { argv, environment } = INSTALLATION

export const Dreamd = async ({ directory }) => {
  // The start block of each session. It is fetched once, so that the provider can cache the system prompt.
  const blocks = new Map()

  // A failure gives no text, and never holds up the session for longer than the timeout.
  const run = (words, timeout, input = {}) =>
    new Promise((resolve) => {
      const options = { cwd: directory, env: { ...process.env, ...environment }, timeout }
      const child = execFile(argv[0], [...argv.slice(1), ...words], options, (error, output) =>
        resolve(error ? "" : output.trim()),
      )
      child.stdin.on("error", () => {}).end(JSON.stringify({ ...input, cwd: directory }))
    }).catch(() => "")

  const blockOf = (session) => {
    if (!blocks.has(session)) blocks.set(session, run(["context"], 60_000))
    return blocks.get(session)
  }

  const additionTo = async (prompt, session) => {
    const input = { hook_event_name: "UserPromptSubmit", session_id: session, prompt }
    try {
      return JSON.parse(await run(["hook", "prompt"], 5000, input)).hookSpecificOutput.additionalContext
    } catch {
      return ""
    }
  }

  return {
    config: async (config) => {
      const server = { type: "local", command: [...argv, "mcp", "--agent", "opencode"], environment }
      config.mcp = { dreamd: server, ...config.mcp }
    },

    "experimental.chat.system.transform": async ({ sessionID }, { system }) => {
      const block = sessionID && (await blockOf(sessionID))
      if (block) system.push(block)
    },

    "chat.message": async ({ sessionID }, { parts }) => {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic)
      if (!typed.length) return
      await blockOf(sessionID)
      const text = await additionTo(typed.map((part) => part.text).join("\n"), sessionID)
      // Parts are ordered by their ids.
      const { id, messageID } = parts.at(-1)
      if (text) parts.push({ id: `${id}d`, sessionID, messageID, type: "text", synthetic: true, text })
    },

    // OpenCode stores a command's template as if it had been typed. This mark keeps it from becoming evidence.
    "command.execute.before": async (_, { parts }) => {
      for (const part of parts) {
        if (part.type === "text") part.metadata = { ...part.metadata, dreamd: { template: true } }
      }
    },

    dispose: async () => {
      const session = [...blocks.keys()].at(-1)
      if (session) await run(["hook", "end"], 5000, { hook_event_name: "SessionEnd", session_id: session })
    },
  }
}
