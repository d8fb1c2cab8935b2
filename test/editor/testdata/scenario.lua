-- Drives Neovim's own client in p.sbx, and exits with 1 at the first step that fails.
local function await(what, holds)
  assert(vim.wait(30000, holds, 10), what .. ": " .. vim.inspect(vim.diagnostic.get(0)))
end

local function request(method, params)
  local _, response = next(vim.lsp.buf_request_sync(0, method, params, 30000))
  return assert(response.result, method .. " has no result")
end

local function at(line, text)
  vim.api.nvim_win_set_cursor(0, { line, (vim.fn.getline(line):find(text, 1, true)) })
  return vim.lsp.util.make_position_params()
end

local function find(code)
  return vim.tbl_filter(function(d) return d.code == code end, vim.diagnostic.get(0))[1]
end

local function scenario()
  await("a finding", function() return find("secret-read") end)
  local finding = find("secret-read")
  assert(vim.fn.getline(finding.lnum + 1):sub(finding.col + 1, finding.end_col) == '"./"', "the finding's range")

  assert(request("textDocument/hover", at(4, '"./"')).contents.value:find("allow read ./FILE", 1, true), "hover")
  assert(request("textDocument/definition", at(2, "base")).range.start.line == 1, "definition")

  vim.api.nvim_buf_set_lines(0, 1, 1, true, { "  quo" })
  await("an error beside the finding", function() return find(nil) and find("secret-read").lnum == 4 end)
  local labels = vim.tbl_map(function(item) return item.label end, request("textDocument/completion", at(2, "uo")).items)
  assert(vim.tbl_contains(labels, "quota"), "completion")
  vim.api.nvim_buf_set_lines(0, 1, 2, true, {})
  await("no error", function() return not find(nil) end)

  at(4, "read")
  local params = vim.lsp.util.make_range_params()
  params.context = { diagnostics = {} }
  vim.lsp.util.apply_workspace_edit(request("textDocument/codeAction", params)[1].edit, "utf-16")
  await("no finding", function() return #vim.diagnostic.get(0) == 0 end)

  vim.lsp.util.apply_text_edits(request("textDocument/formatting", vim.lsp.util.make_formatting_params()), 0, "utf-16")
  vim.cmd("write")
end

local ok, problem = pcall(scenario)
if not ok then
  io.stderr:write(problem, "\n")
end
vim.cmd(ok and "qall" or "cquit")
