// The OpenAI Agents SDK fixes a failing script through its own E2B client. A mock plays the model.
import assert from 'node:assert/strict'
import { test } from 'node:test'
import { Usage, run, setTracingDisabled } from '@openai/agents'
import type { Model, ModelRequest, ModelResponse } from '@openai/agents'
import { Manifest, SandboxAgent, file, shell } from '@openai/agents/sandbox'
import { E2BSandboxClient } from '@openai/agents-extensions/sandbox/e2b'

setTracingDisabled(true)

const steps = ['sh sum.sh', "sed -i 's/40 - 2/40 + 2/' sum.sh", 'sh sum.sh']

// It runs each step, and then answers with what the steps printed.
const model: Model = {
  async getResponse(request: ModelRequest): Promise<ModelResponse> {
    const results = Array.isArray(request.input) ? request.input.filter((item) => item.type === 'function_call_result') : []
    const cmd = steps[results.length]
    const text = JSON.stringify(results.map((result) => result.output))
    return {
      usage: new Usage(),
      output: [
        cmd
          ? { type: 'function_call', callId: `call${results.length}`, name: 'exec_command', arguments: JSON.stringify({ cmd }) }
          : { type: 'message', role: 'assistant', status: 'completed', content: [{ type: 'output_text', text }] },
      ],
    }
  },
  getStreamedResponse(): never {
    throw new Error('the mock does not stream')
  },
}

test('an agent completes a task', async () => {
  const agent = new SandboxAgent({
    name: 'fixer',
    model,
    capabilities: [shell()],
    defaultManifest: new Manifest({ entries: { 'sum.sh': file({ content: 'echo "the sum is $((40 - 2))"\n' }) } }),
  })
  const client = new E2BSandboxClient({ template: 'base', onTimeout: 'kill' })
  const result = await run(agent, 'Make sum.sh print 42.', { sandbox: { client } })
  assert.match(String(result.finalOutput), /the sum is 38.*the sum is 42/)
})
