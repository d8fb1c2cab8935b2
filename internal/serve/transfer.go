//go:build linux

package serve

import (
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"

	"github.com/sbxc/sbxc/internal/serve/connect"
	"github.com/sbxc/sbxc/runner"
)

var errNoPath = connect.Errorf(connect.InvalidArgument, "the request names no file; give the parameter path")

// startedWriter notes whether a response has begun.
type startedWriter struct {
	io.Writer
	started bool
}

func (w *startedWriter) Write(data []byte) (int, error) {
	w.started = true
	return w.Writer.Write(data)
}

func download(c *call) error {
	name := c.expandHome(c.URL.Query().Get("path"))
	if name == "" {
		return errNoPath
	}
	c.Header().Set("Content-Type", "application/octet-stream")
	c.Header().Set("X-Content-Type-Options", "nosniff")
	out := &startedWriter{Writer: c}
	err := c.fileCall("read", func(f runner.Files) error { return f.Read(c.Context(), name, out) }, name)
	if err != nil && out.started {
		// Only a broken connection tells the client that the content is incomplete.
		panic(http.ErrAbortHandler)
	}
	return err
}

func upload(c *call) error {
	type written struct {
		Name string `json:"name"`
		Type string `json:"type"`
		Path string `json:"path"`
	}
	all := []written{}
	err := eachUploaded(c.Request, func(name string, content io.Reader) error {
		if len(all) == maxListed {
			return connect.Errorf(connect.InvalidArgument, "an upload may have at most %d files", maxListed)
		}
		name = c.expandHome(name)
		all = append(all, written{path.Base(name), "file", c.absolute(name)})
		return c.fileCall("write", func(f runner.Files) error { return f.Write(c.Context(), name, content, 0o644) }, name)
	})
	if err == nil {
		c.reply(http.StatusOK, all)
	}
	return err
}

// eachUploaded passes on the files of a request, which is either a form or the content of one file.
func eachUploaded(r *http.Request, write func(name string, content io.Reader) error) (err error) {
	malformed := func(err error) error {
		return connect.Errorf(connect.InvalidArgument, "cannot read the upload: %v", err)
	}
	if r.ContentLength > maxUpload {
		return &http.MaxBytesError{Limit: maxUpload}
	}
	body := http.MaxBytesReader(nil, r.Body, maxUpload)
	switch encoding := r.Header.Get("Content-Encoding"); encoding {
	case "", "identity":
	case "gzip":
		if body, err = gzip.NewReader(body); err != nil {
			return malformed(err)
		}
		body = http.MaxBytesReader(nil, body, maxUpload)
	default:
		return notSupported("the content encoding " + encoding)
	}
	named := r.URL.Query().Get("path")
	kind, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	if kind != "multipart/form-data" {
		if named == "" {
			return errNoPath
		}
		return write(named, body)
	}
	for form := multipart.NewReader(body, parameters["boundary"]); ; {
		part, err := form.NextRawPart()
		if err == io.EOF { //nolint:errorlint // A form that is cut short gives a wrapped EOF.
			return nil
		} else if err != nil {
			return malformed(err)
		} else if part.FormName() != "file" {
			continue
		}
		// Part.FileName would drop the directories.
		_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		name := cmp.Or(named, disposition["filename"])
		if name == "" {
			return errNoPath
		} else if err := write(name, part); errors.Is(err, io.ErrUnexpectedEOF) {
			return malformed(err)
		} else if err != nil {
			return err
		}
	}
}
