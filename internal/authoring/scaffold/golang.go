package scaffold

import (
	"context"
	"encoding/json"
	"net/url"
	"path/filepath"
	"strings"
)

func goSettings(ctx context.Context, _ string) registries {
	r := registries{source: "go env"}
	var env struct{ GOPROXY, GONOPROXY, GOSUMDB, GONOSUMDB, GOMODCACHE string }
	if json.Unmarshal([]byte(commandOutput(ctx, "/", "go", "env", "-json", "GOPROXY", "GONOPROXY", "GOSUMDB", "GONOSUMDB", "GOMODCACHE")), &env) != nil {
		return r
	}
	var proxies []string
	for proxy := range strings.FieldsFuncSeq(env.GOPROXY, func(c rune) bool { return c == ',' || c == '|' }) {
		// Go reads a bare host as HTTPS; words without a dot, such as direct, are keywords.
		if !strings.Contains(proxy, "://") && strings.ContainsAny(proxy, ".:") {
			proxy = "https://" + proxy
		}
		if clean := r.add(proxy); clean != "" {
			proxies = append(proxies, clean)
		}
	}
	r.set("GOPROXY", r.withHostModules(strings.Join(proxies, ","), env.GOMODCACHE, env.GONOPROXY != ""))
	if proxies == nil {
		return r
	}
	// GOSUMDB is off, NAME, NAME+KEY, or one of those and a URL.
	switch sumdb := strings.Fields(env.GOSUMDB); {
	case len(sumdb) > 1:
		sumdb[1] = r.add(sumdb[1])
		env.GOSUMDB = strings.Join(sumdb[:2], " ")
	case len(sumdb) == 1 && sumdb[0] != "off":
		name, _, _ := strings.Cut(sumdb[0], "+")
		r.add("https://" + name)
	}
	r.set("GOSUMDB", env.GOSUMDB)
	r.set("GONOSUMDB", env.GONOSUMDB)
	return r
}

// withHostModules adds the host's module cache to a value of GOPROXY. Its download directory has the layout of a proxy.
func (r *registries) withHostModules(proxies, cache string, hasPrivateModules bool) string {
	dir := r.readCache(filepath.Join(cache, "cache/download"))
	if dir == "" {
		return proxies
	}
	rest, inHome := strings.CutPrefix(dir, "~")
	local := strings.ReplaceAll((&url.URL{Path: rest}).EscapedPath(), ",", "%2C")
	if inHome {
		local = "~" + local
	}
	local, r.offline = "file://"+local, true
	r.explain("Go keeps its own modules in state, and can copy them from the host's, which are read-only.")
	r.set("GOMODCACHE", "~/go/pkg/sandbox")
	switch {
	case proxies == "":
		return local
	case hasPrivateModules:
		r.explain("The host's come first, so that the proxy does not learn the names of private ones. go get -u then finds\nno newer version of a module than the host has.")
		return local + "," + proxies
	}
	// The cache would answer go get -u with the versions that it happens to have.
	return proxies + "|" + local
}
