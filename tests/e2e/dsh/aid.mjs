// A plugin for the tests. It gives DSH's headless profile a sign-in address, and shows what only DSH knows.
import { renameSync, writeFileSync } from 'node:fs'
import { json } from 'node:stream/consumers'

export const inject = ['agents', 'commands', 'connection', 'sessionProjections', 'sessions', 'tokenMeter', 'webServer']

export function apply(ctx, { addressFile, resumes }) {
  // From the end of one step to the start of the next: all the hooks that a plugin can hold up.
  const gapsMs = []
  let stepEnded
  ctx.on('session/event', (_session, { type }) => {
    if (type === 'step/start' && stepEnded) gapsMs.push(performance.now() - stepEnded)
    if (type === 'step/end' || type === 'turn/end') stepEnded = type === 'step/end' && performance.now()
  })

  const questions = {
    gaps: () => gapsMs.splice(0),
    meter({ id }) {
      const session = ctx.sessions.get(id)
      const { contextBreakdown, contextPressure, tokenUsage } = ctx.sessionProjections.snapshot(session).values
      const surfaceTokens = ctx.tokenMeter.measure(session).nodes.reduce((sum, node) => sum + node.heuristicTokens, 0)
      return { surfaceTokens, contextBreakdown, contextPressure, tokenUsage }
    },
    events: ({ id }) => ctx.sessions.get(id).snapshotEvents(),
    command: ({ id, line }) =>
      ctx.commands.execute(ctx.agents.get(id), line, [], new AbortController().signal).then(
        ({ result }) => result,
        ({ message }) => ({ kind: 'error', text: message }),
      ),
  }
  const route = (path, handler) => ctx.effect(() => ctx.webServer.register({ kind: 'exact', path, handler }))
  for (const [name, answer] of Object.entries(questions)) {
    route(`/aid/${name}`, async (request, response) => response.end(JSON.stringify(await answer(await json(request)))))
  }
  route('/', (request, response) => ctx.connection.authorizeIndex(request, response) && response.end())

  // The SDK server of 0.1 can only create sessions.
  const create = ctx.agents.create
  if (resumes.length) {
    ctx.agents.create = function (options) {
      const { sessionId: resumeSessionId, agentOptions } = options
      return resumes.includes(resumeSessionId) ? this.resume({ resumeSessionId, agentOptions }) : create.call(this, options)
    }
  }

  writeFileSync(`${addressFile}.draft`, ctx.connection.authenticatedUrl(`http://127.0.0.1:${ctx.webServer.port}`))
  renameSync(`${addressFile}.draft`, addressFile)
}
