// Takes redacted text out of every request of a session, those for a summary or a title included.
// The child has only digests of the secrets, so it does the search. Each message is sent to it once.

const UNCHECKED = 'trimtab could not check this request for redacted text, so it was not sent'

export function redactRequests(ctx, sessions) {
  const caches = new WeakMap() // Each session has a map from a message to what is sent for it.

  async function redacted(session, messages) {
    const count = sessions.redactionCounts.get(session)
    if (caches.get(session)?.count !== count) caches.set(session, { count, sent: new WeakMap() })
    const { sent } = caches.get(session)
    const unseen = messages.filter(message => !sent.has(message))
    const answers = unseen.length ? await sessions.ask('redact', session, { messages: unseen }) : []
    unseen.forEach((message, at) => {
      const replacement = answers[at] ?? message
      sent.set(message, replacement).set(replacement, replacement)
    })
    return messages.map(message => sent.get(message))
  }

  async function* stream(session, options, next) {
    const messages = await redacted(session, options.messages).catch(error => {
      throw new Error(`${UNCHECKED}: ${error.message}. Try again.`)
    })
    const isUnchanged = messages.every((message, at) => message === options.messages[at])
    // A hook cannot change the request that it was given, so a changed one is made anew.
    yield* isUnchanged ? next() : ctx.get('llm').stream({ ...options, messages })
  }

  ctx.on('llm/stream', (options, next) => {
    const session = options.sessionId && ctx.sessions.get(options.sessionId)
    return session && sessions.redactionCounts.get(session) ? stream(session, options, next) : next()
  }, { prepend: true })
}
