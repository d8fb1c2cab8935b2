package importer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// node is a value of a JSON or YAML document. It records which keys were read, so that none is ignored in silence.
type node struct {
	// path names it in messages.
	path  string
	value any
	state *treeState
}

type treeState struct {
	read map[string]bool
	// err is the first value of a wrong type.
	err error
}

func newTree(value any) node { return node{value: value, state: &treeState{read: map[string]bool{}}} }

func (n node) wrongType(want string) {
	if n.state.err == nil {
		n.state.err = fmt.Errorf("%s must be %s", cmp.Or(n.path, "the document"), want)
	}
}

func (n node) isSet() bool { return n.value != nil }

func (n node) isObject() bool {
	_, ok := n.value.(map[string]any)
	return ok
}

func (n node) object() map[string]any {
	object, ok := n.value.(map[string]any)
	if !ok && n.isSet() {
		n.wrongType("an object with names for keys")
	}
	return object
}

func (n node) keys() []string { return slices.Sorted(maps.Keys(n.object())) }

func (n node) get(keys ...string) node {
	for _, key := range keys {
		n = node{strings.TrimPrefix(n.path+"."+key, "."), n.object()[key], n.state}
		n.state.read[n.path] = true
	}
	return n
}

// unread lists the keys of an object that were not asked for.
func (n node) unread() []string {
	return slices.DeleteFunc(n.keys(), func(key string) bool { return n.state.read[strings.TrimPrefix(n.path+"."+key, ".")] })
}

// text returns "" for a value that is not set.
func (n node) text() string {
	switch value := n.value.(type) {
	case nil:
		return ""
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case map[string]any, map[any]any, []any:
		n.wrongType("a single value")
		return ""
	}
	return fmt.Sprint(n.value)
}

func (n node) isTrue() bool {
	return slices.Contains([]string{"true", "yes", "on", "y"}, strings.ToLower(n.text()))
}

// items takes a single value for a list of one.
func (n node) items() (items []node) {
	values, isList := n.value.([]any)
	if !isList && n.isSet() {
		return []node{n}
	}
	for _, value := range values {
		items = append(items, node{n.path, value, n.state})
	}
	return items
}

func (n node) texts() (texts []string) {
	for _, item := range n.items() {
		if text := item.text(); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}
