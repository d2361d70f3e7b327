// Logging a batch. DSH has no transaction, and accepts events that later make a session unloadable,
// so the whole batch is examined first, whatever the child said.
import { isDeepStrictEqual } from 'node:util'

const messageOf = ({ type, data }) => (type === 'user/message' ? data : data.message)
const callIdOf = result => messageOf(result).source.callId
const ROLES = { 'user/message': 'user', 'assistant/message': 'assistant', 'tool/result': 'tool' }

function demand(condition, otherwise) {
  if (!condition) throw new Error(otherwise)
}

function examineBlock(block) {
  demand(typeof block.type === 'string', 'a block without a type')
  if (['text', 'reasoning'].includes(block.type)) demand(typeof block.text === 'string', 'a block without text')
  if (block.type === 'tool-result') block.content.forEach(examineBlock)
}

function examineMessage(event, format) {
  demand(Object.hasOwn(ROLES, event.type), `an event of the type ${event.type}`)
  const { id, role, source, content } = messageOf(event)
  demand(typeof id === 'string' && id, 'a message without an id')
  demand(role === (event.type === 'tool/result' && format < 4 ? 'user' : ROLES[event.type]), 'a wrong role')
  demand(typeof source.kind === 'string' && source.kind && (format < 4 || source.kind !== 'plugin'), 'a bad source')
  demand(source.kind !== 'compact-checkpoint', 'a summary outside a compaction')
  content.forEach(examineBlock)
}

// Returns the part of a result that a replacement must leave as it is.
function withoutBody({ data }, format) {
  const content = format >= 4 ? null : data.message.content.map(block => ({ ...block, content: null }))
  return { ...data, message: { ...data.message, content } }
}

function examineReplay(events, format, { turn, step }) {
  events.forEach((event, at) => {
    if (event.type !== 'tool/call') examineMessage(event, format)
    if (event.type !== 'user/message') demand(event.data.turn === turn && event.data.step === step, 'another step')
    if (event.type === 'tool/result') demand(events[at - 1].data.callId === callIdOf(event), 'a result without a call')
  })
}

// Returns the surface after the patch. The surface is the list of the events that the model is sent.
function examinePatch(surface, { nodes, events }, format, { isTurnOpen, openStep }) {
  const [first, ...rest] = events
  const at = surface.findIndex(event => event.seq === nodes[0])
  const hidden = surface.slice(at, at + nodes.length)
  demand(at > 0 && isDeepStrictEqual(hidden.map(event => event.seq), nodes), 'a range that is not on the surface')
  examineMessage(first, format)
  if (first.type !== 'user/message') {
    demand(isTurnOpen, 'a result replaced between turns')
    demand(first.type === 'tool/result' && nodes.length === 1, 'a replacement that DSH refuses')
    demand(isDeepStrictEqual(withoutBody(first, format), withoutBody(hidden[0], format)), 'more than a new body')
  }
  if (rest.length) {
    demand(openStep && at + nodes.length === surface.length, 'a replay outside a step, or not of the tail')
    examineReplay(rest, format, openStep)
  }
  const shown = events.filter(({ type }) => type !== 'tool/call').map(({ type, data }) => ({ type, data }))
  return surface.toSpliced(at, nodes.length, ...shown)
}

// Returns the ids of calls without a result, and of results without a call.
function unpaired(surface) {
  const ids = new Set()
  for (const event of surface) {
    if (event.type === 'tool/result' && !ids.delete(callIdOf(event))) ids.add(callIdOf(event))
    if (event.type !== 'assistant/message') continue
    for (const block of messageOf(event).content) if (block.type === 'tool-call') ids.add(block.id)
  }
  return ids
}

// Throws, and logs nothing, if any patch is unsound. `moment` says whether a turn is open, and which step.
export function commit(session, meter, patches, moment) {
  const before = session.surface.nodes.map(seq => session.eventAt(seq))
  const format = session.header.version
  const after = patches.reduce((surface, patch) => examinePatch(surface, patch, format, moment), before)
  demand(unpaired(after).isSubsetOf(unpaired(before)), 'a call parted from its result')
  const prices = new Map(meter.measure(session).nodes.map(node => [node.seq, node.heuristicTokens]))
  for (const { nodes, stamp = null, events: [first, ...rest] } of patches) {
    const [start, end] = [nodes[0], nodes.at(-1)]
    const shadowedTokenCount = nodes.reduce((sum, seq) => sum + prices.get(seq), 0)
    const price = { shadowedRange: { start, end }, shadowedSeqs: nodes, shadowedTokenCount }
    const surfaceOp = { op: 'replace', startSeq: start, endSeq: end }
    session.append('compaction/prune', { ...price, trimtab: stamp })
    session.append(first.type, first.data, { surfaceOp, sourceEventSeqs: nodes })
    for (const { type, data } of rest) {
      const citation = type === 'tool/result' ? { sourceEventSeqs: [session.seq - 1] } : {}
      session.append(type, data, type === 'tool/call' ? undefined : { surfaceOp: 'append', ...citation })
    }
  }
}
