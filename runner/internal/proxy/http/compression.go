package http

import (
	"bufio"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
)

const errUnknownCompression = unsearchable("the server used a compression other than gzip or deflate, which may hide a secret")

// plainCodings are values of Content-Encoding that leave the bytes as they are. Object stores
// repeat whatever an uploader wrote there, such as a character set or the upload's own framing.
var plainCodings = []string{"", "identity", "none", "binary", "7bit", "8bit", "utf-8", "utf8", "ascii", "us-ascii", "iso-8859-1", "aws-chunked"}

// compression returns a body's codings without the plain ones, or "" if none is left.
func compression(header http.Header) string {
	var codings []string
	for coding := range strings.SplitSeq(strings.ToLower(strings.Join(header["Content-Encoding"], ",")), ",") {
		if coding = strings.TrimSpace(coding); !slices.Contains(plainCodings, coding) {
			codings = append(codings, coding)
		}
	}
	return strings.Join(codings, ",")
}

func hasBody(response *http.Response) bool {
	return response.ContentLength != 0 && response.Request.Method != http.MethodHead && response.StatusCode != http.StatusNotModified
}

// searchableContent returns what to mask and send in place of a response's body, and updates the
// headers to match. onlyLogin says that the mask covers nothing but the upstream proxy's login.
func searchableContent(response *http.Response, reply *responseBody, onlyLogin bool) (io.Reader, error) {
	coding := compression(response.Header)
	if coding == "" || !hasBody(response) {
		return response.Body, nil
	}
	// A body that is compressed though the request did not offer that is a stored file, such as a
	// .tar.gz, and its client expects the very bytes.
	download := response.StatusCode < http.StatusBadRequest && messageFormatOf(response) == nil &&
		(onlyLogin || response.Request.Header.Get("Accept-Encoding") == "identity")
	packed := bufio.NewReader(response.Body)
	// Servers also label a chunked body as compressed when it has no bytes at all.
	if _, err := packed.Peek(1); errors.Is(err, io.EOF) {
		dropCompression(response)
		return http.NoBody, nil
	} else if err != nil {
		return nil, sanitizeError(err)
	}
	from := io.Reader(packed)
	if download {
		checked, err := newCheckedReader(packed, coding, reply.stream.Mask)
		switch {
		case err == nil && reply.window != nil:
			return io.LimitReader(checked, reply.window.skip+reply.window.keep+int64(reply.stream.Mask.Reach())), nil
		case err == nil:
			return checked, nil
		case errors.Is(err, errUnknownCompression) && onlyLogin:
			// The upstream proxy was not offered this compression, so it did not write the body.
			return checked.rewound(), nil
		case !errors.Is(err, errCompressedSecret) || response.StatusCode == http.StatusPartialContent:
			return nil, sanitizeError(err)
		}
		// Nothing has been sent yet, so the secret can still be masked.
		from = checked.rewound()
	}
	content, err := decompressor(from, coding)
	dropCompression(response)
	return content, sanitizeError(err)
}

func dropCompression(response *http.Response) {
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	response.ContentLength = -1
}

func decompressor(packed io.Reader, coding string) (io.Reader, error) {
	switch coding {
	case "gzip", "x-gzip":
		return gzip.NewReader(packed)
	case "deflate":
		return zlib.NewReader(packed)
	}
	return nil, errUnknownCompression
}
