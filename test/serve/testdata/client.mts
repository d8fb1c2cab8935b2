// Uses the e2b package as its manual does.
import assert from 'node:assert/strict'
import { get } from 'node:http'
import { after, test } from 'node:test'
import { setTimeout as sleep } from 'node:timers/promises'
import { AuthenticationError, CommandExitError, FileNotFoundError, Sandbox, TimeoutError } from 'e2b'

const box = await Sandbox.create({ envs: { GREETING: 'hello' }, metadata: { job: 'a&b =%ü' } })
after(() => box.kill())

async function until(holds: () => boolean | Promise<boolean>): Promise<void> {
  for (const deadline = Date.now() + 30_000; !(await holds()); await sleep(20)) {
    assert.ok(Date.now() < deadline, `gave up waiting until ${holds}`)
  }
}

test('commands', async () => {
  const result = await box.commands.run('echo $GREETING $NAME; pwd; echo wärning >&2', { envs: { NAME: 'you' }, cwd: '/tmp' })
  assert.deepEqual([result.exitCode, result.stdout, result.stderr], [0, 'hello you\n/tmp\n', 'wärning\n'])
  await assert.rejects(box.commands.run('exit 3'), (e) => e instanceof CommandExitError && e.exitCode === 3)
  await assert.rejects(box.commands.run('echo x >.env'), /denied write/)
  await assert.rejects(box.commands.run('sleep 600', { timeoutMs: 500 }), TimeoutError)
  await until(async () => (await box.commands.list()).length === 0)
  assert.equal((await box.commands.run('seq 200000')).stdout.split('\n').length, 200001)
})

test('streams and standard input', async () => {
  let seen = ''
  const cat = await box.commands.run('cat', { background: true, stdin: true, onStdout: (text: string) => void (seen += text) })
  await cat.sendStdin('one\n')
  await until(() => seen === 'one\n')
  await cat.sendStdin('two\n')
  await cat.closeStdin()
  assert.equal((await cat.wait()).stdout, 'one\ntwo\n')
})

test('background commands', async () => {
  const first = await box.commands.run('read line; echo $line; sleep 600', { background: true, stdin: true })
  await first.disconnect()
  assert.deepEqual((await box.commands.list()).map((p) => p.pid), [first.pid])
  const again = await box.commands.connect(first.pid)
  await box.commands.sendStdin(first.pid, 'back\n')
  await until(() => again.stdout === 'back\n')
  assert.equal(await box.commands.kill(first.pid), true)
  await assert.rejects(again.wait(), CommandExitError)
  assert.equal(await box.commands.kill(first.pid), false)
})

test('terminals', async () => {
  let screen = ''
  const shell = await box.pty.create({ cols: 100, rows: 30, onData: (data: Uint8Array) => void (screen += Buffer.from(data)) })
  const type = (text: string): Promise<void> => box.pty.sendInput(shell.pid, Buffer.from(text))
  await type('stty size\n')
  await until(() => screen.includes('30 100'))
  await box.pty.resize(shell.pid, { cols: 90, rows: 20 })
  await type('stty size; sh -c "echo sleep""ing; exec sleep 600"\n')
  await until(() => screen.includes('20 90') && screen.includes('sleeping'))
  await type('\x03')
  await type('exit 0\n')
  assert.equal((await shell.wait()).exitCode, 0)
})

test('files', async () => {
  const written = await box.files.write('src/nöte.txt', 'text')
  assert.equal((await box.commands.run(`cat ${written.path}`)).stdout, 'text')
  const bytes = Uint8Array.from({ length: 3_000_000 }, (_, i) => i % 251)
  await box.files.write('data.bin', bytes.buffer, { gzip: true })
  assert.deepEqual(await box.files.read('data.bin', { format: 'bytes' }), bytes)
  await box.files.write([{ path: 'src/deep/a', data: '' }, { path: '/tmp/b', data: 'b' }])
  assert.deepEqual([await box.files.read('src/deep/a'), await box.files.read('/tmp/b')], ['', 'b'])
  assert.deepEqual((await box.files.list('src', { depth: 2 })).map((e) => `${e.name} ${e.type}`), ['deep dir', 'a file', 'nöte.txt file'])
  assert.deepEqual([await box.files.makeDir('x/y'), await box.files.makeDir('x/y')], [true, false])
  assert.equal((await box.files.rename('src/nöte.txt', 'new/moved')).size, 4)
  const info = await box.files.getInfo('new/moved')
  assert.equal(info.permissions, '-rw-r--r--')
  assert.ok(Math.abs(Date.now() - Number(info.modifiedTime)) < 600_000)
  await box.files.remove('src')
  assert.equal(await box.files.exists('src'), false)
  await assert.rejects(box.files.read('src/deep/a'), FileNotFoundError)
  await assert.rejects(box.files.write('.env', 'x'), /403.*deny/)
})

test('published ports', async () => {
  await box.files.write('index.html', 'served')
  const server = await box.commands.run('python3 -m http.server 3000 --bind 127.0.0.1', { background: true })
  const headers = { host: box.getHost(3000), 'e2b-traffic-access-token': box.trafficAccessToken }
  const page = (): Promise<string> =>
    new Promise((resolve) => get(process.env.E2B_SANDBOX_URL!, { headers }, async (r) => resolve((await r.toArray()).join(''))))
  await until(async () => (await page()) === 'served')
  await server.kill()
})

test('create, connect, list, timeouts and kill', async () => {
  const second = await Sandbox.create('base', { timeoutMs: 100_000 })
  const ids = async (pages: ReturnType<typeof Sandbox.list>): Promise<string[]> => (await pages.nextItems()).map((s) => s.sandboxId)
  assert.deepEqual(await ids(Sandbox.list({ query: { metadata: { job: 'a&b =%ü' } } })), [box.sandboxId])
  const pages = Sandbox.list({ limit: 1 })
  assert.deepEqual([await ids(pages), await ids(pages), pages.hasNext], [[second.sandboxId], [box.sandboxId], false])
  await box.files.write('/tmp/kept', 'kept')
  assert.equal(await (await Sandbox.connect(box.sandboxId)).files.read('/tmp/kept'), 'kept')
  await second.setTimeout(86_400_000)
  const info = await second.getInfo()
  assert.equal(Math.round((Number(info.endAt) - Number(info.startedAt)) / 1000), 600)
  assert.deepEqual([await second.isRunning(), await second.kill(), await second.isRunning(), await second.kill()], [true, true, false, false])
  await assert.rejects(Sandbox.create({ apiKey: 'wrong' }), AuthenticationError)
})

test('the rest is not supported', async () => {
  for (const call of [
    () => box.pause(),
    () => box.createSnapshot(),
    () => box.getMetrics(),
    () => box.updateNetwork({ allowOut: ['example.com'] }),
    () => box.files.watchDir('.', () => {}),
    () => box.commands.run('id', { user: 'root' }),
    () => Sandbox.create({ network: { allowOut: ['example.com'] } }),
  ]) {
    await assert.rejects(call, /not supported by sbxc serve/, String(call))
  }
})
