// Package connect is the server's side of the Connect RPC protocol, version 1, with JSON messages: unary calls and
// server streams. The protocol's own library needs the protobuf runtime, which would slow the start of every sandbox.
package connect

import (
	"errors"
	"fmt"
	"net/http"
)

// Code is the kind of an error.
type Code string

// The codes that sbxc uses.
const (
	InvalidArgument    Code = "invalid_argument"
	DeadlineExceeded   Code = "deadline_exceeded"
	NotFound           Code = "not_found"
	AlreadyExists      Code = "already_exists"
	PermissionDenied   Code = "permission_denied"
	ResourceExhausted  Code = "resource_exhausted"
	FailedPrecondition Code = "failed_precondition"
	Unimplemented      Code = "unimplemented"
	Internal           Code = "internal"
	Unavailable        Code = "unavailable"
	Unauthenticated    Code = "unauthenticated"
)

var statuses = map[Code]int{
	InvalidArgument:    http.StatusBadRequest,
	DeadlineExceeded:   http.StatusGatewayTimeout,
	NotFound:           http.StatusNotFound,
	AlreadyExists:      http.StatusConflict,
	PermissionDenied:   http.StatusForbidden,
	ResourceExhausted:  http.StatusTooManyRequests,
	FailedPrecondition: http.StatusBadRequest,
	Unimplemented:      http.StatusNotImplemented,
	Internal:           http.StatusInternalServerError,
	Unavailable:        http.StatusServiceUnavailable,
	Unauthenticated:    http.StatusUnauthorized,
}

// Error is an error as a client receives it.
type Error struct {
	Code    Code   `json:"code"`
	Message string `json:"message"`
	// Status is the HTTP status.
	Status int `json:"-"`
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an error with the HTTP status that the protocol gives its code.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), Status: statuses[code]}
}

// WithStatus replaces the HTTP status.
func (e *Error) WithStatus(status int) *Error {
	e.Status = status
	return e
}

// ErrorOf returns the [Error] in a chain, or else an internal one.
func ErrorOf(err error) *Error {
	if known, ok := errors.AsType[*Error](err); ok {
		return known
	}
	return Errorf(Internal, "%v", err)
}
