// Keeps the child's copy of each session up to date. Every question brings the events that it has not seen.
const EVENTS_PER_REQUEST = 500 // A long log is sent in parts, so that it does not run into the timeout.

const fingerprint = event => event && `${event.type} ${event.time}`

// `log` is a live session, or `{header, events}` for one that DSH has not loaded.
export const eventsOf = (log, from, to) => log.snapshotEvents?.(from, to) ?? log.events.slice(from, to)

// Returns the child's reply, and in `seen` how many events it was based on. A session's questions wait for each other.
export function ask(run, hook, log, fields) {
  const { id } = log.header
  if (!run.cursors.has(id)) run.cursors.set(id, { sent: 0, queue: Promise.resolve() })
  const cursor = run.cursors.get(id)
  const asked = cursor.queue.then(() => send(run, cursor, hook, log, fields))
  cursor.queue = asked.catch(() => {})
  return asked
}

async function send(run, cursor, hook, log, fields) {
  // DSH may mend the end of an interrupted log when it loads it.
  if (cursor.sent && fingerprint(eventsOf(log, cursor.sent - 1, cursor.sent)[0]) !== cursor.last) cursor.sent = 0
  for (let resent = false; ; ) {
    const events = eventsOf(log, cursor.sent, cursor.sent + EVENTS_PER_REQUEST)
    const hasMore = events.length === EVENTS_PER_REQUEST
    const update = { ...fields, header: log.header, start: cursor.sent, events, hasMore }
    const reply = await run.post(hasMore ? 'sync' : hook, update)
    if (reply.resend) {
      if (resent) run.stop('it answered nonsense (it lost the session twice)')
      cursor.sent = 0
      resent = true
      continue
    }
    cursor.sent += events.length
    cursor.last = fingerprint(events.at(-1)) ?? cursor.last
    if (!hasMore) return { ...reply, seen: cursor.sent }
  }
}
