// Uses the e2b package against two replicas, and deletes one of them. The variables of E2B name the Service.
import assert from 'node:assert/strict'
import { execFile } from 'node:child_process'
import { test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { promisify } from 'node:util'
import { Sandbox, SandboxNotFoundError, SandboxNotRunningError, SandboxUnreachableError } from 'e2b'

// The node is emulated, so nothing may time out.
const patience = 600_000
const service = { timeoutMs: 3 * patience, requestTimeoutMs: patience }

async function kubectl(...args: string[]): Promise<string> {
  return (await promisify(execFile)('kubectl', ['--namespace', process.env.NAMESPACE!, ...args])).stdout
}

// The options for a client that bypasses the Service, so that the test knows which replica it talks to.
async function replica(ordinal: number): Promise<typeof service & { apiUrl: string; sandboxUrl: string }> {
  const url = `http://${await kubectl('get', 'pod', `sbxc-${ordinal}`, '-o', 'jsonpath={.status.podIP}')}:8080`
  return { ...service, apiUrl: url, sandboxUrl: url }
}

async function until(holds: () => Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + patience; !(await holds()); await sleep(1000)) {
    assert.ok(Date.now() < deadline, `gave up waiting until ${holds}`)
  }
}

const run = async (box: Sandbox, script: string): Promise<string> => (await box.commands.run(script, { timeoutMs: patience })).stdout
const listed = async (options: object): Promise<string[]> => (await Sandbox.list(options).nextItems()).map((s) => s.sandboxId).sort()
const failure = (promise: Promise<unknown>): Promise<Error> => promise.then(() => new Error('it has succeeded'), (error) => error)

// kube-proxy learns of the endpoints a little after the pods are ready.
await until(() => fetch(`${process.env.E2B_API_URL}/healthz`, { signal: AbortSignal.timeout(5000) }).then((r) => r.ok, () => false))
const [zero, one] = [await replica(0), await replica(1)]
const [kept, lost] = [await Sandbox.create(zero), await Sandbox.create(one)]

test('an id leads to its sandbox from the Service and from either replica', async () => {
  for (const box of [kept, lost]) {
    await box.files.write('id', box.sandboxId)
    for (const entry of [service, zero, one]) {
      assert.equal(await run(await Sandbox.connect(box.sandboxId, entry), 'cat id'), box.sandboxId)
      assert.deepEqual(await listed(entry), [kept.sandboxId, lost.sandboxId].sort())
    }
  }
  const third = await Sandbox.create(service)
  assert.equal(await run(third, 'python3 -c "print(6 * 7)"'), '42\n')
  assert.equal(await third.kill(), true)
})

test('a tenant reaches nothing of another, or of the pod', async () => {
  for (const entry of [zero, one]) {
    const other = { ...entry, apiKey: process.env.OTHER_TENANT }
    assert.deepEqual(await listed(other), [])
    await assert.rejects(Sandbox.connect(lost.sandboxId, other), SandboxNotFoundError)
    assert.equal(await Sandbox.kill(lost.sandboxId, other), false)
  }
  assert.match(await run(kept, 'cat /secrets/replica-key 2>&1 || true'), /No such file/)
  await assert.rejects(run(kept, `curl -f ${one.apiUrl}/healthz`), /sbxc: denied/)
})

test('a deleted pod costs only its own sandboxes', async (t) => {
  const start = async (box: Sandbox, entry: typeof service) =>
    (await Sandbox.connect(box.sandboxId, entry)).commands.run('cat', { background: true, stdin: true, timeoutMs: patience })
  const [bystander, relayed] = [await start(kept, zero), await start(kept, one)]
  const doomed = [await start(lost, zero), await start(lost, service)].map((command) => failure(command.wait()))
  const cut = failure(relayed.wait())
  const [keptByService, lostByService] = [await Sandbox.connect(kept.sandboxId, service), await Sandbox.connect(lost.sandboxId, service)]

  // A client of the Service keeps working for as long as the pod takes to end and to return.
  let commands = 0
  let returned = false
  const busy = failure((async () => {
    for (; !returned; commands++, await sleep(500)) assert.equal(await run(keptByService, 'cat id'), kept.sandboxId)
  })())
  try {
    await kubectl('delete', 'pod', 'sbxc-1')
    for (const error of await Promise.all(doomed)) {
      t.diagnostic(`a running command: ${error}`)
      assert.ok(error instanceof SandboxNotRunningError && error.message.includes('replica 1 has shut down'), error)
    }
    // The new pod may answer already.
    const error = await failure(run(lostByService, 'true'))
    t.diagnostic(`a new command: ${error}`)
    assert.ok(error instanceof SandboxUnreachableError || error instanceof SandboxNotRunningError, error)
    assert.match(error.message, /replica 1, which holds the sandbox, does not answer|its server has restarted/)
    assert.deepEqual(await listed(service), [kept.sandboxId])
    await until(async () => (await kubectl('get', 'statefulset', 'sbxc', '-o', 'jsonpath={.status.readyReplicas}')) === '2')
  } finally {
    returned = true
  }
  assert.equal((await busy).message, 'it has succeeded')
  t.diagnostic(`${commands} commands ran through the Service meanwhile`)

  // A stream that the deleted pod was forwarding breaks, but its command runs on.
  t.diagnostic(`the forwarded stream: ${await cut}`)
  for (const command of [bystander, await keptByService.commands.connect(relayed.pid, { timeoutMs: patience })]) {
    await command.sendStdin('still here')
    await command.closeStdin()
    assert.equal((await command.wait()).stdout, 'still here')
  }

  const fresh = await Sandbox.create(await replica(1))
  // The cluster's DNS may have the old pod's address for a few seconds.
  await until(async () => (await listed(zero)).includes(fresh.sandboxId))
  assert.equal(await run(await Sandbox.connect(fresh.sandboxId, zero), 'echo back'), 'back\n')
  await assert.rejects(run(lostByService, 'true'), SandboxNotRunningError)
  await assert.rejects(Sandbox.connect(lost.sandboxId, service), SandboxNotFoundError)
})

test('the set grows without a restart', async () => {
  await kubectl('scale', 'statefulset', 'sbxc', '--replicas', '3')
  await until(async () => (await kubectl('get', 'statefulset', 'sbxc', '-o', 'jsonpath={.status.readyReplicas}')) === '3')
  const added = await Sandbox.create(await replica(2))
  await until(async () => (await listed(zero)).includes(added.sandboxId))
  assert.equal(await run(await Sandbox.connect(added.sandboxId, zero), 'echo added'), 'added\n')
  assert.equal(await run(kept, 'cat id'), kept.sandboxId)
})
