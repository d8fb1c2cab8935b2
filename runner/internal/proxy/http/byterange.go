package http

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
)

// rangeHeaders ask for a part of a response. A later one takes precedence. The second is Azure
// Storage's.
var rangeHeaders = []string{"Range", "X-Ms-Range"}

var errPartial = errors.New("the server sent a part of its response that cannot be searched for secrets; ask for one range with the header Range")

// byteRange is the part of a response that a client asked for. A part could hold half of a secret,
// which no mask matches. So the server is asked for a margin on both sides, and the margin
// is cut off after masking.
type byteRange struct {
	// first is negative for the last -first bytes. last is inclusive.
	first, last int64
	margin      int64
}

// farthest is past the end of any response, and leaves room to add a margin.
const farthest = math.MaxInt64 / 2

// widenRange adds a margin to the range in a request's header, and returns the original. It
// returns nil if there is none. It removes a list of ranges, so the whole response is sent.
func widenRange(header http.Header, margin int) (asked *byteRange) {
	for _, name := range rangeHeaders {
		unit, spec, _ := strings.Cut(strings.Join(header[name], ","), "=")
		if !strings.EqualFold(strings.TrimSpace(unit), "bytes") {
			continue
		}
		header.Del(name)
		if r, ok := parseRange(strings.TrimSpace(spec)); ok {
			r.margin, asked = int64(margin), &r
			header.Set(name, r.widened())
		}
	}
	return asked
}

func parseRange(spec string) (r byteRange, ok bool) {
	from, to, found := strings.Cut(spec, "-")
	first, firstErr := strconv.ParseUint(from, 10, 63)
	last, lastErr := strconv.ParseUint(to, 10, 63)
	r = byteRange{first: int64(min(first, farthest)), last: int64(min(last, farthest))}
	switch {
	case from == "":
		return byteRange{first: -r.last, last: farthest}, lastErr == nil && last > 0
	case to == "":
		return byteRange{first: r.first, last: farthest}, found && firstErr == nil
	}
	return r, firstErr == nil && lastErr == nil && first <= last
}

func (r *byteRange) widened() string {
	switch {
	case r.first < 0:
		return fmt.Sprintf("bytes=%d", r.first-r.margin)
	case r.last == farthest:
		return fmt.Sprintf("bytes=%d-", max(0, r.first-r.margin))
	}
	return fmt.Sprintf("bytes=%d-%d", max(0, r.first-r.margin), r.last+r.margin)
}

// isCompressedPart reports whether a response is less than the whole of a compressed body. Such a
// part cannot be decompressed.
func isCompressedPart(response *http.Response) bool {
	if response.StatusCode != http.StatusPartialContent || !hasBody(response) || compression(response.Header) == "" {
		return false
	}
	var last, total int64
	_, err := fmt.Sscanf(strings.ToLower(response.Header.Get("Content-Range")), "bytes 0-%d/%d", &last, &total)
	return err != nil || last != total-1
}

// fromTheStart returns a request whose range is the whole response.
func fromTheStart(request *http.Request) *http.Request {
	whole := request.Clone(request.Context())
	for _, name := range rangeHeaders {
		if whole.Header[name] != nil {
			whole.Header.Set(name, "bytes=0-")
		}
	}
	return whole
}

// window is the part of a body that the client gets: keep bytes, after the first skip.
type window struct{ skip, keep int64 }

// cut returns the part of the body's next piece that is in the window.
func (w *window) cut(piece []byte) []byte {
	skipped := min(w.skip, int64(len(piece)))
	kept := min(w.keep, int64(len(piece))-skipped)
	w.skip, w.keep = w.skip-skipped, w.keep-kept
	return piece[skipped : skipped+kept]
}

// narrow changes the headers of a partial response to describe the range that the client asked
// for, and returns the window of its body. r is nil if the client asked for none. The window
// is nil if the client gets the whole body.
func (r *byteRange) narrow(response *http.Response) (*window, error) {
	header := response.Header
	if response.StatusCode != http.StatusPartialContent {
		return nil, nil
	}
	unit, spec, _ := strings.Cut(strings.ToLower(header.Get("Content-Range")), " ")
	if unit != "bytes" {
		if r != nil || strings.Contains(strings.ToLower(header.Get("Content-Type")), "byteranges") {
			return nil, errPartial
		}
		// Some APIs count records.
		return nil, nil
	}
	span, size, _ := strings.Cut(spec, "/")
	got, ok := parseRange(span)
	total, err := strconv.ParseInt(size, 10, 64)
	if err != nil {
		total = farthest
	}
	switch {
	case !ok || got.first < 0 || got.last >= total:
		return nil, errPartial
	case r == nil && got.first == 0 && got.last == total-1:
		return nil, nil
	case r == nil || isCompressedPart(response):
		return nil, errPartial
	case r.first >= total:
		return nil, unsatisfiable(total)
	}
	first, last := r.first, min(r.last, got.last)
	if first < 0 {
		first = max(0, got.last+1+r.first)
	}
	// A server may send less than it was asked for.
	if total != farthest && got.last < total-1 {
		last = min(last, got.last-r.margin)
	}
	if got.first > max(0, first-r.margin) || last < first {
		return nil, errPartial
	}
	header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%s", first, last, size))
	header.Set("Content-Length", strconv.FormatInt(last-first+1, 10))
	header.Del("Content-Digest")
	header.Del("Content-Md5")
	return &window{skip: first - got.first, keep: last - first + 1}, nil
}

// unsatisfiable reports a range that starts past the end of a response of this size. Only its
// margin was inside.
type unsatisfiable int64

func (u unsatisfiable) Error() string { return fmt.Sprintf("the range starts past %d bytes", int64(u)) }
