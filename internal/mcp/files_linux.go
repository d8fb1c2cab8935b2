package mcp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sbxc/sbxc/internal/base/plain"
	"github.com/sbxc/sbxc/runner"
)

// These bound what one call returns. The client asks for the rest with an offset.
const (
	readPage = 64 << 10
	listPage = 1000
)

// encoding says how a file's content is written in JSON.
type encoding string

const (
	asText   encoding = "utf-8"
	asBase64 encoding = "base64"
)

const (
	pathProperty = `"path": {"type": "string", "description": "A path in the sandbox; a relative one starts at the workspace"}`

	readInput = `{"type": "object", "required": ["path"], "additionalProperties": false, "properties": {` + pathProperty + `,
	"offset": {"type": "integer", "minimum": 0, "description": "The number of bytes to skip"}}}`
	readOutput = `{"type": "object", "required": ["version", "content", "encoding"], "properties": {"version": {"type": "integer"},
	"content": {"type": "string"}, "encoding": {"type": "string", "enum": ["utf-8", "base64"]}, "next_offset": {"type": "integer"}}}`

	writeInput = `{"type": "object", "required": ["path", "content"], "additionalProperties": false, "properties": {` + pathProperty + `,
	"content": {"type": "string"}, "encoding": {"type": "string", "enum": ["utf-8", "base64"], "description": "That of the content; utf-8 if left out"}}}`
	writeOutput = `{"type": "object", "required": ["version", "run", "size"], "properties": {
	"version": {"type": "integer"}, "run": {"type": "string"}, "size": {"type": "integer"}}}`

	listInput = `{"type": "object", "additionalProperties": false, "properties": {` + pathProperty + `,
	"offset": {"type": "integer", "minimum": 0, "description": "The number of entries to skip"}}}`
	listOutput = `{"type": "object", "required": ["version", "entries"], "properties": {"version": {"type": "integer"}, "next_offset": {"type": "integer"},
	"entries": {"type": "array", "items": {"type": "object", "required": ["name", "type", "size"], "properties": {"name": {"type": "string"},
		"type": {"type": "string", "enum": ["file", "directory", "symlink", "other"]}, "size": {"type": "integer"}, "target": {"type": "string"}}}}}}`
)

func (t *sessionTools) fileTools() []tool {
	return []tool{
		{sdk.Tool{
			Name:        "read_file",
			Description: fmt.Sprintf("Read up to %d KiB of a file in the sandbox. Content that is not UTF-8 is returned in base64.", readPage>>10),
			InputSchema: json.RawMessage(readInput), OutputSchema: json.RawMessage(readOutput), Annotations: readOnly(),
		}, t.readFile},
		{sdk.Tool{
			Name:        "write_file",
			Description: "Create a file in the sandbox, with the directories above it, or replace all of its content.",
			InputSchema: json.RawMessage(writeInput), OutputSchema: json.RawMessage(writeOutput),
			Annotations: &sdk.ToolAnnotations{IdempotentHint: true, OpenWorldHint: new(false)},
		}, t.writeFile},
		{sdk.Tool{
			Name:        "list_files",
			Description: fmt.Sprintf("List up to %d entries of a directory in the sandbox, by name. The default is the workspace.", listPage),
			InputSchema: json.RawMessage(listInput), OutputSchema: json.RawMessage(listOutput), Annotations: readOnly(),
		}, t.listFiles},
	}
}

func (t *sessionTools) fileCall(ctx context.Context, operation, path string, call func(runner.Files) error) (run string, err error) {
	defer t.fileCalls.acquire(ctx)()
	return t.session.FileCall(operation, []string{path}, call)
}

func errorResult(err error) *sdk.CallToolResult {
	return textResult(plain.Lines(err.Error()), nil, true)
}

type pageArguments struct {
	Path   string
	Offset int
}

// page keeps readPage bytes after the first skip, and stops the copy once it knows that more follow.
type page struct {
	skip    int
	content []byte
	full    bool
}

func (p *page) Write(data []byte) (int, error) {
	skipped := min(p.skip, len(data))
	kept := min(readPage-len(p.content), len(data)-skipped)
	p.skip, p.content = p.skip-skipped, append(p.content, data[skipped:skipped+kept]...)
	if skipped+kept < len(data) {
		p.full = true
		return skipped + kept, errors.New("the page is full")
	}
	return len(data), nil
}

// encode returns the content and its size. A full page of text ends before a character that it would split.
func (p *page) encode() (content string, how encoding, size int) {
	for cut := 0; cut == 0 || p.full && cut < utf8.UTFMax; cut++ {
		if text := p.content[:len(p.content)-cut]; utf8.Valid(text) {
			return string(text), asText, len(text)
		}
	}
	return base64.StdEncoding.EncodeToString(p.content), asBase64, len(p.content)
}

type readResult struct {
	Version    int      `json:"version"`
	Content    string   `json:"content"`
	Encoding   encoding `json:"encoding"`
	NextOffset int      `json:"next_offset,omitempty"`
}

func (t *sessionTools) readFile(ctx context.Context, request *sdk.CallToolRequest) *sdk.CallToolResult {
	arguments, ok := decodeStrictly[pageArguments](request.Params.Arguments)
	if !ok || arguments.Path == "" || arguments.Offset < 0 {
		return textResult(`read_file takes "path", a string, and may take "offset", the number of bytes to skip`, nil, true)
	}
	p := &page{skip: arguments.Offset}
	if _, err := t.fileCall(ctx, "read", arguments.Path, func(files runner.Files) error {
		if err := files.Read(ctx, arguments.Path, p); !p.full {
			return err
		}
		return nil
	}); err != nil {
		return errorResult(err)
	}
	content, how, size := p.encode()
	answer := readResult{Version: 1, Content: content, Encoding: how}
	// As for a command, sbxc's own words come first, where the file cannot forge them.
	summary := fmt.Sprintf("%d bytes, in %s", size, how)
	if p.full {
		answer.NextOffset = arguments.Offset + size
		summary += fmt.Sprintf("; more follow at offset %d", answer.NextOffset)
	}
	return textResult(summary+"\n--- content\n"+content, answer, false)
}

type writeArguments struct {
	Path     string
	Content  *string
	Encoding encoding
}

type writeResult struct {
	Version int    `json:"version"`
	Run     string `json:"run"`
	Size    int    `json:"size"`
}

func (t *sessionTools) writeFile(ctx context.Context, request *sdk.CallToolRequest) *sdk.CallToolResult {
	arguments, ok := decodeStrictly[writeArguments](request.Params.Arguments)
	how := cmp.Or(arguments.Encoding, asText)
	if !ok || arguments.Path == "" || arguments.Content == nil || how != asText && how != asBase64 {
		return textResult(`write_file takes "path" and "content", which are strings, and may take "encoding", which is "utf-8" or "base64"`, nil, true)
	}
	content := []byte(*arguments.Content)
	if how == asBase64 {
		var err error
		if content, err = base64.StdEncoding.DecodeString(*arguments.Content); err != nil {
			return errorResult(fmt.Errorf("the content is not base64: %w", err))
		}
	}
	run, err := t.fileCall(ctx, "write", arguments.Path, func(files runner.Files) error {
		return files.Write(ctx, arguments.Path, bytes.NewReader(content), 0o666)
	})
	if err != nil {
		return errorResult(err)
	}
	return textResult(fmt.Sprintf("wrote %d bytes\nrun id: %s\n", len(content), run), writeResult{1, run, len(content)}, false)
}

type listResult struct {
	Version    int         `json:"version"`
	Entries    []listEntry `json:"entries"`
	NextOffset int         `json:"next_offset,omitempty"`
}

type listEntry struct {
	Name   string `json:"name"`
	Type   string `json:"type"`
	Size   int64  `json:"size"`
	Target string `json:"target,omitempty"`
}

func typeName(mode fs.FileMode) string {
	switch mode.Type() {
	case 0:
		return "file"
	case fs.ModeDir:
		return "directory"
	case fs.ModeSymlink:
		return "symlink"
	}
	return "other"
}

func (t *sessionTools) listFiles(ctx context.Context, request *sdk.CallToolRequest) *sdk.CallToolResult {
	arguments, ok := decodeStrictly[pageArguments](request.Params.Arguments)
	if !ok && len(request.Params.Arguments) > 0 || arguments.Offset < 0 {
		return textResult(`list_files may take "path", a string, and "offset", the number of entries to skip`, nil, true)
	}
	path := cmp.Or(arguments.Path, ".")
	var infos []runner.FileInfo
	if _, err := t.fileCall(ctx, "list", path, func(files runner.Files) (err error) {
		infos, err = files.List(ctx, path)
		return err
	}); err != nil {
		return errorResult(err)
	}
	answer := listResult{Version: 1, Entries: []listEntry{}}
	var text strings.Builder
	fmt.Fprintf(&text, "%d entries", len(infos))
	if infos = infos[min(arguments.Offset, len(infos)):]; len(infos) > listPage {
		infos, answer.NextOffset = infos[:listPage], arguments.Offset+listPage
		fmt.Fprintf(&text, "; more follow at offset %d", answer.NextOffset)
	}
	for _, info := range infos {
		entry := listEntry{info.Name, typeName(info.Mode), info.Size, info.Target}
		answer.Entries = append(answer.Entries, entry)
		fmt.Fprintf(&text, "\n%s %d %s", entry.Type, entry.Size, plain.Line(entry.Name))
		if entry.Target != "" {
			fmt.Fprintf(&text, " -> %s", plain.Line(entry.Target))
		}
	}
	return textResult(text.String(), answer, false)
}
