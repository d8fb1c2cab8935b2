package mcp

import (
	"bytes"
	"context"
	"strings"
	"sync"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sbxc/sbxc/internal/base/plain"
)

const (
	progressInterval = time.Second
	// progressLength is the number of bytes of output from which a notification's message is taken.
	progressLength = 200
)

// progress tells the client for how many seconds a command has run, and the last line that it wrote.
// Writing to it never blocks.
type progress struct {
	// stop returns after the last notification, because none may follow the response.
	stop func()

	mu   sync.Mutex
	tail []byte
}

// startProgress sends notifications only if the request asks for them.
func startProgress(ctx context.Context, request *sdk.CallToolRequest) *progress {
	token := request.Params.GetProgressToken()
	if token == nil {
		return &progress{stop: func() {}}
	}
	ctx, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	p := &progress{stop: func() { cancel(); sender.Wait() }}
	sender.Go(func() {
		start, ticks := time.Now(), time.Tick(progressInterval)
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				// A failed write shuts the server down, which ends the command.
				_ = request.Session.NotifyProgress(ctx, &sdk.ProgressNotificationParams{
					ProgressToken: token, Progress: time.Since(start).Seconds(), Message: p.lastLine(),
				})
			}
		}
	})
	return p
}

func (p *progress) Write(output []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.tail = append(p.tail, output[max(len(output)-progressLength, 0):]...)
	p.tail = p.tail[max(len(p.tail)-progressLength, 0):]
	return len(output), nil
}

func (p *progress) lastLine() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	text := bytes.TrimSpace(p.tail)
	return plain.Line(strings.ToValidUTF8(string(text[bytes.LastIndexAny(text, "\r\n")+1:]), ""))
}
