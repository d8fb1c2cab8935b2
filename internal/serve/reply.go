//go:build linux

package serve

import (
	"encoding/json"
	"errors"
	"io/fs"
	"mime"
	"net/http"
	"strings"
	"syscall"

	"github.com/sbxc/sbxc/internal/serve/connect"
	"github.com/sbxc/sbxc/internal/serve/fleet"
	"github.com/sbxc/sbxc/runner"
)

func notSupported(what string) error {
	return connect.Errorf(connect.Unimplemented, "%s is not supported by sbxc serve", what)
}

// errEnded has the status by which E2B's clients know that a sandbox is gone.
func errEnded(message string) *connect.Error {
	return connect.Errorf(connect.Unavailable, "%s", message).WithStatus(http.StatusBadGateway)
}

// errSandboxGone has the words by which E2B's client tells a sandbox that has ended from one that it cannot reach.
func errSandboxGone(reason string) *connect.Error {
	return errEnded("the sandbox was not found: " + reason)
}

// classify gives an error the code for which a client raises the matching exception.
func classify(err error) *connect.Error {
	is := func(targets ...error) bool {
		for _, target := range targets {
			if errors.Is(err, target) {
				return true
			}
		}
		return false
	}
	with := func(code connect.Code) *connect.Error { return connect.Errorf(code, "%v", err) }
	if known, ok := errors.AsType[*connect.Error](err); ok {
		return known
	} else if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return connect.Errorf(connect.InvalidArgument, "an upload may have at most %d GiB", maxUpload>>30).WithStatus(http.StatusRequestEntityTooLarge)
	}
	_, notStarted := errors.AsType[*runner.StartError](err)
	_, aboutFile := errors.AsType[*fs.PathError](err)
	switch {
	case is(runner.ErrSessionEnded):
		return errEnded(err.Error())
	case is(fleet.ErrDraining):
		return with(connect.Unavailable)
	case is(fleet.ErrFull, runner.ErrPoolFull):
		return with(connect.ResourceExhausted)
	case is(fleet.ErrNoInput):
		return with(connect.FailedPrecondition)
	case notStarted:
		return with(connect.InvalidArgument)
	case is(fs.ErrNotExist):
		return with(connect.NotFound)
	case is(fs.ErrPermission, syscall.EROFS):
		return with(connect.PermissionDenied)
	case is(syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG):
		return with(connect.ResourceExhausted).WithStatus(http.StatusInsufficientStorage)
	case aboutFile:
		return with(connect.InvalidArgument)
	}
	return with(connect.Internal)
}

// fail sends an error. The RPC services name its code, and the other routes repeat the HTTP status there.
func (c *call) fail(err error) {
	failure := classify(err)
	if c.contentType() == connect.StreamType && failure.Code == connect.Unimplemented {
		// A client reads a stream's error only from its last envelope.
		c.endStream(failure)
	} else if strings.HasPrefix(c.URL.Path, "/process.") || strings.HasPrefix(c.URL.Path, "/filesystem.") {
		c.reply(failure.Status, failure)
	} else {
		c.reply(failure.Status, map[string]any{"code": failure.Status, "message": failure.Message})
	}
}

func (c *call) reply(status int, message any) {
	c.Header().Set("Content-Type", "application/json")
	c.Header().Set("X-Content-Type-Options", "nosniff")
	c.WriteHeader(status)
	_ = json.NewEncoder(c).Encode(message) // It fails only if the client is gone.
}

func (c *call) contentType() string {
	name, _, _ := mime.ParseMediaType(c.Request.Header.Get("Content-Type"))
	return name
}

func (c *call) requireType(name string) error {
	if c.contentType() != name {
		return connect.Errorf(connect.Unimplemented, "the content type %q is not supported here; send %s", c.contentType(), name).WithStatus(http.StatusUnsupportedMediaType)
	}
	return nil
}

// unary makes the handler of an RPC with one request and one response.
func unary[Request any](method func(*call, Request) (any, error)) handler {
	return func(c *call) error {
		var request Request
		if err := c.requireType("application/json"); err != nil {
			return err
		} else if err := connect.Decode(c.Body, &request); err != nil {
			return err
		}
		message, err := method(c, request)
		if err == nil {
			c.reply(http.StatusOK, message)
		}
		return err
	}
}

// streaming makes the handler of an RPC whose responses the method sends with [call.send].
func streaming[Request any](method func(*call, Request) error) handler {
	return func(c *call) error {
		if err := c.requireType(connect.StreamType); err != nil {
			return err
		}
		var request Request
		err := connect.DecodeEnvelope(c.Body, &request)
		if err == nil {
			err = method(c, request)
		}
		if err != nil {
			err = classify(err)
		}
		c.endStream(err)
		return nil
	}
}

func (c *call) send(message any) error {
	c.Header().Set("Content-Type", connect.StreamType)
	if _, err := c.Write(connect.Envelope(message)); err != nil {
		return err
	}
	return c.FlushError()
}

func (c *call) endStream(err error) {
	c.Header().Set("Content-Type", connect.StreamType)
	_, _ = c.Write(connect.EndOfStream(err)) // It fails only if the client is gone.
}
