//go:build linux

package serve

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sbxc/sbxc/internal/serve/connect"
)

// listQuery selects a page of a tenant's sandboxes.
type listQuery struct {
	metadata     map[string]string
	template     string
	startedAfter time.Time
	// noneRunning is set if the query asks only for paused sandboxes.
	noneRunning bool
	ascending   bool
	// limit is zero for all. after is the position of the last sandbox of the previous page.
	limit uint64
	after string
}

func parseListQuery(values url.Values) (q listQuery, err error) {
	q = listQuery{metadata: map[string]string{}, template: values.Get("template"), ascending: values.Get("order") == "asc", after: values.Get("nextToken")}
	q.noneRunning = values.Has("state") && !strings.Contains(strings.Join(values["state"], ","), "running")
	if text := values.Get("limit"); text != "" {
		if q.limit, err = strconv.ParseUint(text, 10, 31); err != nil {
			return q, connect.Errorf(connect.InvalidArgument, "limit must be a whole number")
		}
	}
	if text := values.Get("startedAfter"); text != "" {
		if q.startedAfter, err = time.Parse(time.RFC3339, text); err != nil {
			return q, connect.Errorf(connect.InvalidArgument, "startedAfter must be a time such as 2030-01-31T12:00:00Z")
		}
	}
	// Clients escape each key and value, and then encode the pairs as a query of their own.
	pairs, err := url.ParseQuery(values.Get("metadata"))
	for escaped := range pairs {
		key, badKey := url.PathUnescape(escaped)
		value, badValue := url.PathUnescape(pairs.Get(escaped))
		q.metadata[key], err = value, cmp.Or(err, badKey, badValue)
	}
	if err != nil {
		return q, connect.Errorf(connect.InvalidArgument, "metadata must be URL-encoded pairs such as user=ada&app=web: %v", err)
	}
	return q, nil
}

// position sorts by age, and stays valid after its sandbox has ended.
func position(info sandboxInfo) string {
	return info.StartedAt.Format("20060102150405.000000000") + info.SandboxID
}

func (q listQuery) compare(a, b string) int {
	if q.ascending {
		return cmp.Compare(a, b)
	}
	return cmp.Compare(b, a)
}

func (q listQuery) matches(info sandboxInfo) bool {
	for key, wanted := range q.metadata {
		if value, ok := info.Metadata[key]; !ok || value != wanted {
			return false
		}
	}
	return !q.noneRunning && (q.template == "" || q.template == info.TemplateID) && !info.StartedAt.Before(q.startedAfter) &&
		(q.after == "" || q.compare(position(info), q.after) > 0)
}

func (s *server) list(c *call) error {
	q, err := parseListQuery(c.URL.Query())
	if err != nil {
		return err
	}
	others, err := s.listPeers(c)
	if err != nil {
		return err
	}
	page, more := append([]sandboxInfo{}, others.sandboxes...), others.more
	for _, sandbox := range s.fleet.List(c.tenant) {
		if info := infoOf(sandbox); q.matches(info) {
			page = append(page, info)
		}
	}
	slices.SortFunc(page, func(a, b sandboxInfo) int { return q.compare(position(a), position(b)) })
	if q.limit > 0 && uint64(len(page)) > q.limit {
		page, more = page[:q.limit], true
	}
	if more && len(page) > 0 {
		c.Header().Set(nextTokenHeader, position(page[len(page)-1]))
	}
	c.reply(http.StatusOK, page)
	return nil
}
