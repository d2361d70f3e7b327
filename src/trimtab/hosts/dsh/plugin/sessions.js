// Questions to the child about one of DSH's sessions, and logging the batches of changes that it answers with.
// A `log` is a live session, or `{header, events}` for one that DSH has not loaded.
import { commit } from './batch.js'
import { compactionPolicy } from './compaction.js'
import { ask, eventsOf } from './feed.js'

const MAX_BATCHES_PER_STEP = 1000

export class Sessions {
  // The sessions that must be asked again once their step is open, each with the blocks that the step will add.
  deferred = new WeakMap()
  redactionCounts = new WeakMap() // Every answer says how many secrets are redacted in its session.
  language = '' // The browser reports the language of DSH's web UI.
  #ctx
  #child

  constructor(ctx, child) {
    this.#ctx = ctx
    this.#child = child
  }

  async ask(hook, log, fields) {
    const { answer } = await this.#child.use(run => this.#ask(run, hook, log, fields))
    return answer
  }

  // Brings the child's copy of a session up to date, with all that the page shows.
  sync(run, log) {
    return this.#ask(run, 'sync', log, { readings: this.readings(log) })
  }

  disposed(session) {
    return this.#child.use(run => run.cursors.has(session.id) && ask(run, 'sync', session, { live: false }))
  }

  // DSH's own figures for a session, whether DSH attaches its raw log to requests, and where it keeps images.
  readings(log) {
    const projections = this.#isLive(log) ? this.#ctx.get('sessionProjections') : undefined
    const { tokenUsage, contextPressure } = projections?.snapshot(log, ['tokenUsage', 'contextPressure']).values ?? {}
    const uploader = [...this.#ctx.get('loader').entries()].find(entry => entry.options.id === 'session-log-deepseek')
    const enabled = !uploader?.disabled && uploader?.fiber?.config?.enabled
    const uploadsLog = Boolean(enabled?.get ? enabled.get() : enabled)
    return { tokenUsage, contextPressure, uploadsLog, attachmentsFolder: this.#ctx.get('attachments')?.root }
  }

  // Asks and logs until the child has no more batches for now. Returns the `ask` field of its last answer.
  logBatches(hook, session, { incoming = [], signal, openStep }) {
    return this.#child.use(async run => {
      for (let round = 0; round < MAX_BATCHES_PER_STEP; round++) {
        const { answer, seen } = await this.#ask(run, hook, session, { incoming })
        if (signal?.aborted) return
        const hasSurfaceMoved = eventsOf(session, seen).some(event => event.surfaceOp)
        if (hasSurfaceMoved) continue
        try {
          const moment = { isTurnOpen: hook === 'step', openStep }
          if (answer.patches.length !== 0) commit(session, this.#ctx.tokenMeter, answer.patches, moment)
        } catch (error) {
          run.stop(`it answered nonsense (${error.message})`)
          throw error
        }
        if (answer.ask === 'again') continue
        if (answer.ask === 'in_step') this.deferred.set(session, incoming)
        this.#child.failures = 0
        return answer.ask
      }
    })
  }

  async #ask(run, hook, log, fields) {
    const live = this.#isLive(log)
    const agent = live ? this.#ctx.get('agents')?.get(log.id) : undefined
    const compaction = agent ? compactionPolicy(this.#ctx, agent) : null
    const reply = await ask(run, hook, log, { ...fields, live, compaction, model: agent?.options.model })
    this.redactionCounts.set(log, reply.redactionCount)
    return reply
  }

  #isLive(log) {
    return this.#ctx.sessions.get(log.header.id) === log
  }
}
