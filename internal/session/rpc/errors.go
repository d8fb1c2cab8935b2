//go:build linux

package rpc

import (
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sys/unix"

	"github.com/sbxc/sbxc/internal/audit"
	"github.com/sbxc/sbxc/runner"
)

// Code is the kind of an [Error].
type Code int

// The codes. The negative ones are JSON-RPC's own.
const (
	CodeParse          Code = -32700
	CodeInvalidRequest Code = -32600
	CodeNoMethod       Code = -32601
	CodeInvalidParams  Code = -32602
	CodeInternal       Code = -32603

	// CodeVersion means that there was no hello, or one with another version.
	CodeVersion Code = 1
	// CodeRefused means that a command did not start. The data has Exit and Cause.
	CodeRefused Code = 2
	// CodeFile means that a file call failed. The data has Errno and ErrnoName.
	CodeFile Code = 3
	// CodeEnded means that the session is over. The data is as for CodeRefused.
	CodeEnded Code = 4
	// CodeLimit means that the client passed a limit of the protocol.
	CodeLimit Code = 5
	// CodeNoCall means that the call is over, or cannot take this message.
	CodeNoCall Code = 6
)

// Error is the error of a response.
type Error struct {
	Code    Code      `json:"code"`
	Message string    `json:"message"`
	Data    ErrorData `json:"data,omitzero"`
}

// ErrorData has the details of an [Error].
type ErrorData struct {
	Exit      int          `json:"exit,omitempty"`
	Cause     runner.Cause `json:"cause,omitempty"`
	Errno     int          `json:"errno,omitempty"`
	ErrnoName string       `json:"errno_name,omitempty"`
}

func (e *Error) Error() string { return e.Message }

func errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func startError(err error) *Error {
	result, code := audit.NotStarted(err), CodeRefused
	if errors.Is(err, runner.ErrSessionEnded) {
		code = CodeEnded
	}
	return &Error{code, result.Message, ErrorData{Exit: result.Exit, Cause: result.Cause}}
}

// fileError gives every failure an error number, so that a client can raise its language's own error.
func fileError(err error, cancelled bool) *Error {
	if errors.Is(err, runner.ErrSessionEnded) {
		return startError(err)
	}
	errno, known := errors.AsType[unix.Errno](err)
	switch {
	case known:
	case errors.Is(err, runner.ErrInput):
		errno = unix.EPERM
	case cancelled:
		errno = unix.ECANCELED
	default:
		errno = unix.EIO
	}
	// The client knows the operation and the path. A joined error also says that a record was lost, and stays whole.
	if failed, ok := err.(*fs.PathError); ok { //nolint:errorlint // See above.
		err = failed.Err
	}
	return &Error{CodeFile, err.Error(), ErrorData{Errno: int(errno), ErrnoName: unix.ErrnoName(errno)}}
}
