// Package lsp is sbxc lsp, the language server for policy files. Like lint, it runs nothing from a policy and fetches nothing.
package lsp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"

	"go.lsp.dev/jsonrpc2"
	"go.lsp.dev/protocol"
	"go.lsp.dev/uri"

	"github.com/sbxc/sbxc/internal/check/gate"
	"github.com/sbxc/sbxc/internal/source/sbxfile"
	"github.com/sbxc/sbxc/lang"
)

// ErrNoShutdown is the result of a client that exits without asking for a shutdown.
var ErrNoShutdown = errors.New("the editor has exited without a shutdown request")

// Config holds the flags of sbxc lsp.
type Config struct {
	// Lint has the variables, the boundary and the configuration for every file.
	Lint    gate.Request
	Version string
}

type server struct {
	Config
	conn jsonrpc2.Conn
	// These fields belong to the connection's reader, which handles the messages in their order.
	encoding                        protocol.PositionEncodingKind
	initialized, shutDown, snippets bool
	exited                          chan error

	mu   sync.Mutex
	open map[uri.URI]*document
	// stale lists the documents whose diagnostics are due, the most urgent first. wake tells the publisher of them.
	stale []uri.URI
	wake  chan struct{}
	// loaded has the last analysis of each document in which it loaded.
	loaded map[uri.URI]*analysis
}

// Serve serves one editor until it exits, or closes the stream.
func Serve(ctx context.Context, c Config, stream io.ReadWriteCloser) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &server{
		Config: c, conn: jsonrpc2.NewConn(jsonrpc2.NewStream(stream)), exited: make(chan error, 1),
		open: map[uri.URI]*document{}, wake: make(chan struct{}, 1), loaded: map[uri.URI]*analysis{},
	}
	go s.publish(ctx)
	// The library's own dispatcher handles messages concurrently, so that a request could overtake the change before it.
	s.conn.Go(ctx, func(_ context.Context, r *jsonrpc2.Request) (any, error) {
		// An error for a notification has no response to go in, and would end the connection.
		if result, err := s.handle(r); r.IsCall() {
			return result, err
		}
		return nil, nil
	})
	select {
	case err := <-s.exited:
		return err
	case <-s.conn.Done():
		return s.conn.Err()
	}
}

func (s *server) handle(r *jsonrpc2.Request) (any, error) {
	switch method := r.Method(); {
	case method == protocol.MethodExit && s.shutDown:
		s.exit(nil)
	case method == protocol.MethodExit:
		s.exit(ErrNoShutdown)
	case method == protocol.MethodInitialize:
		return call(r, s.initialize)
	case !s.initialized:
		return nil, jsonrpc2.NewError(jsonrpc2.Code(protocol.ErrorCodesServerNotInitialized), "the first request must be initialize")
	case s.shutDown:
		return nil, jsonrpc2.ErrInvalidRequest
	case method == protocol.MethodShutdown:
		s.shutDown = true
	default:
		return s.dispatch(r)
	}
	return nil, nil
}

func (s *server) exit(err error) {
	select {
	case s.exited <- err:
	default:
	}
}

func (s *server) dispatch(r *jsonrpc2.Request) (any, error) {
	switch r.Method() {
	case protocol.MethodTextDocumentDidOpen:
		return call(r, s.didOpen)
	case protocol.MethodTextDocumentDidChange:
		return call(r, s.didChange)
	case protocol.MethodTextDocumentDidClose:
		return call(r, s.didClose)
	// A parent, the configuration or the lock file may have changed on the disk.
	case protocol.MethodTextDocumentDidSave, protocol.MethodWorkspaceDidChangeWatchedFiles:
		s.update("", nil)
		return nil, nil
	case protocol.MethodTextDocumentCompletion:
		return call(r, at(s, s.complete))
	case protocol.MethodTextDocumentHover:
		return call(r, at(s, s.hover))
	case protocol.MethodTextDocumentDefinition:
		return call(r, at(s, s.definition))
	case protocol.MethodTextDocumentFormatting:
		return call(r, s.format)
	case protocol.MethodTextDocumentCodeAction:
		return call(r, s.codeActions)
	}
	return nil, jsonrpc2.ErrMethodNotFound
}

// call decodes a message's parameters, and encodes the handler's result.
func call[P any](r *jsonrpc2.Request, handler func(*P) any) (any, error) {
	var params P
	if err := protocol.Unmarshal(r.Params(), &params); err != nil {
		return nil, fmt.Errorf("%w: %w", jsonrpc2.ErrInvalidParams, err)
	}
	result, err := protocol.Marshal(handler(&params))
	return jsonrpc2.RawMessage(result), err
}

// at adapts a handler that works on the cursor of an open document.
func at[R any](s *server, handler func(*cursor) R) func(*protocol.TextDocumentPositionParams) any {
	return func(p *protocol.TextDocumentPositionParams) any {
		d := s.document(p.TextDocument.URI)
		if d == nil {
			return nil
		}
		return handler(d.cursor(d.offset(p.Position)))
	}
}

func (s *server) initialize(p *protocol.InitializeParams) any {
	s.initialized, s.encoding = true, protocol.PositionEncodingKindUTF16
	if general := p.Capabilities.General; general != nil {
		known := []protocol.PositionEncodingKind{protocol.PositionEncodingKindUTF8, protocol.PositionEncodingKindUTF16, protocol.PositionEncodingKindUTF32}
		if i := slices.IndexFunc(general.PositionEncodings, func(e protocol.PositionEncodingKind) bool { return slices.Contains(known, e) }); i >= 0 {
			s.encoding = general.PositionEncodings[i]
		}
	}
	if text := p.Capabilities.TextDocument; text != nil && text.Completion != nil && text.Completion.CompletionItem != nil {
		s.snippets = *cmp.Or(text.Completion.CompletionItem.SnippetSupport, new(false))
	}
	return &protocol.InitializeResult{
		ServerInfo: protocol.ServerInfo{Name: "sbxc", Version: protocol.NewOptional(s.Version)},
		Capabilities: protocol.ServerCapabilities{
			PositionEncoding:   s.encoding,
			TextDocumentSync:   &protocol.TextDocumentSyncOptions{OpenClose: new(true), Change: new(protocol.TextDocumentSyncKindFull), Save: protocol.Boolean(true)},
			CompletionProvider: &protocol.CompletionOptions{TriggerCharacters: []string{`"`, ".", "/", "@"}},
			CodeActionProvider: &protocol.CodeActionOptions{CodeActionKinds: []protocol.CodeActionKind{protocol.CodeActionKindQuickFix, protocol.CodeActionKindSourceFixAll}},
			HoverProvider:      protocol.Boolean(true), DefinitionProvider: protocol.Boolean(true), DocumentFormattingProvider: protocol.Boolean(true),
		},
	}
}

func (s *server) didOpen(p *protocol.DidOpenTextDocumentParams) any {
	item := p.TextDocument
	// An editor may send all of its HCL files.
	if d := newDocument(item.URI, item.Version, item.Text, s.encoding); isPolicy(d.path) {
		s.update(item.URI, d)
	}
	return nil
}

func (s *server) didChange(p *protocol.DidChangeTextDocumentParams) any {
	d := s.document(p.TextDocument.URI)
	if d == nil {
		return nil
	}
	for _, change := range p.ContentChanges {
		switch change := change.(type) {
		case *protocol.TextDocumentContentChangeWholeDocument:
			d = newDocument(d.uri, p.TextDocument.Version, change.Text, s.encoding)
		case *protocol.TextDocumentContentChangePartial:
			start, newline := d.offset(change.Range.Start), d.newline
			text := d.mark + string(d.text[:start]) + change.Text + string(d.text[max(start, d.offset(change.Range.End)):])
			d = newDocument(d.uri, p.TextDocument.Version, text, s.encoding)
			d.newline = newline
		}
	}
	s.update(d.uri, d)
	return nil
}

func (s *server) didClose(p *protocol.DidCloseTextDocumentParams) any {
	s.update(p.TextDocument.URI, nil)
	return nil
}

// update replaces or closes a document, if one is named, and has every document checked again. Any may extend any other.
func (s *server) update(name uri.URI, d *document) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[name] = d; d == nil {
		delete(s.open, name)
		delete(s.loaded, name)
	}
	all := slices.Concat([]uri.URI{name}, s.stale, slices.Sorted(maps.Keys(s.open)))
	s.stale = nil
	for _, each := range all {
		if each != "" && !slices.Contains(s.stale, each) {
			s.stale = append(s.stale, each)
		}
	}
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *server) document(name uri.URI) *document {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open[name]
}

// overlay returns the editor's texts, with d in place of the latest version of its file.
func (s *server) overlay(d *document) sbxfile.Overlay {
	s.mu.Lock()
	defer s.mu.Unlock()
	overlay := sbxfile.Overlay{}
	for _, each := range s.open {
		overlay[each.path] = each.text
	}
	overlay[d.path] = d.text
	return overlay
}

func (s *server) format(p *protocol.DocumentFormattingParams) any {
	d := s.document(p.TextDocument.URI)
	if d == nil {
		return nil
	}
	// A file that does not parse has its diagnostics.
	if text, err := lang.Format(d.path, d.text); err == nil {
		return d.editsTo(text)
	}
	return nil
}
