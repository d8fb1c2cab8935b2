package storage

import (
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Filter selects the items that match all of its fields. An empty field matches everything.
type Filter struct {
	// IDs are ids, or the starts of ids.
	IDs   []string
	Kinds []Kind
	// Policy is a policy's name, or the path of its file.
	Policy            string
	Workspace, Tenant string
	OlderThan         time.Duration
	LargerThan        int64
}

func (f Filter) matchesOwner(item Item) bool {
	return (f.IDs == nil || slices.ContainsFunc(f.IDs, func(id string) bool { return strings.HasPrefix(item.ID, id) })) &&
		(f.Kinds == nil || slices.Contains(f.Kinds, item.Kind)) &&
		(f.Policy == "" || f.Policy == item.Policy || samePath(f.Policy, item.PolicyFile)) &&
		(f.Workspace == "" || samePath(f.Workspace, item.Workspace)) &&
		(f.Tenant == "" || f.Tenant == item.Tenant)
}

func (f Filter) matchesUse(item Item) bool {
	return (f.OlderThan == 0 || time.Since(item.Used) > f.OlderThan) && (f.LargerThan == 0 || item.Size > f.LargerThan)
}

// samePath compares a path that the user gave with a recorded one, which may no longer exist.
func samePath(given, recorded string) bool {
	abs, _ := filepath.Abs(given)
	resolved, _ := filepath.EvalSymlinks(abs)
	return recorded != "" && (recorded == abs || recorded == resolved)
}
