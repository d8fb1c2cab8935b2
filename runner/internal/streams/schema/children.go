package schema

import (
	"cmp"
	"strconv"
)

// child checks a member or an item against a schema, if there is one.
func (c *checker) child(node, v *value, step string, seen evaluated) *violation {
	if node == nil {
		return nil
	}
	seen[v] = true
	_, failed := c.check(node, v)
	if failed != nil {
		failed.path = append(failed.path, step)
	}
	return failed
}

func (c *checker) checkArray(k keywords, v *value, seen evaluated) *violation {
	if failed := checkCount(k, "Items", len(v.items), "items"); failed != nil {
		return failed
	}
	first, rest := k.list("prefixItems"), k["items"]
	// This is the syntax before 2020-12.
	if rest != nil && rest.kind == array {
		first, rest = rest.items, k["additionalItems"]
	}
	keys, contained := map[string]bool{}, 0
	for i, item := range v.items {
		node := rest
		if i < len(first) {
			node = first[i]
		}
		if failed := c.child(node, item, strconv.Itoa(i), seen); failed != nil {
			return failed
		}
		if k["contains"] != nil && c.checkInPlace(k["contains"], item, evaluated{}) == nil {
			seen[item], contained = true, contained+1
		}
		if !seen[item] {
			if failed := c.child(k["unevaluatedItems"], item, strconv.Itoa(i), seen); failed != nil {
				return failed
			}
		}
		if k["uniqueItems"].isTrue() {
			if keys[item.key()] = true; len(keys) <= i {
				return violationf("repeats an earlier item at %d", i)
			}
		}
	}
	if k["contains"] == nil {
		return nil
	} else if contained == 0 && k["minContains"] == nil {
		return violationf("has no item that matches its contains keyword")
	}
	return checkCount(k, "Contains", contained, "items that match its contains keyword")
}

func (c *checker) checkObject(k keywords, v *value, seen evaluated) *violation {
	if failed := cmp.Or(checkCount(k, "Properties", len(v.members), "properties"), checkRequired(k.list("required"), v)); failed != nil {
		return failed
	}
	names := v.names()
	for _, keyword := range [...]string{"dependentRequired", "dependentSchemas", "dependencies"} {
		for i := 0; k[keyword] != nil && i < len(names); i++ {
			var failed *violation
			if node := k[keyword].members[names[i]]; node != nil && node.kind == array {
				failed = checkRequired(node.items, v)
			} else {
				failed = c.checkInPlace(node, v, seen)
			}
			if failed != nil {
				return failed
			}
		}
	}
	for _, name := range names {
		if failed := c.checkMember(k, name, v.members[name], seen); failed != nil {
			return failed
		}
	}
	return nil
}

func checkRequired(names []*value, v *value) *violation {
	for _, name := range names {
		if v.members[name.text] == nil {
			return violationf("lacks the property %q", name.text)
		}
	}
	return nil
}

func (c *checker) checkMember(k keywords, name string, member *value, seen evaluated) *violation {
	if k["propertyNames"] != nil {
		if failed := c.checkInPlace(k["propertyNames"], &value{kind: text, text: name}, evaluated{}); failed != nil {
			return violationf("has a property whose name %s", failed.text)
		}
	}
	var nodes []*value
	if properties := k["properties"]; properties != nil && properties.members[name] != nil {
		nodes = append(nodes, properties.members[name])
	}
	if patterns := k["patternProperties"]; patterns != nil {
		for _, pattern := range patterns.names() {
			if c.patterns[pattern].MatchString(name) {
				nodes = append(nodes, patterns.members[pattern])
			}
		}
	}
	if nodes == nil && k["additionalProperties"] != nil {
		nodes = append(nodes, k["additionalProperties"])
	} else if nodes == nil && !seen[member] {
		nodes = append(nodes, k["unevaluatedProperties"])
	}
	// A name that is not in the schema comes from the input, and may be long.
	const maxNameLength = 64
	if len(name) > maxNameLength {
		name = name[:maxNameLength] + "…"
	}
	for _, node := range nodes {
		if failed := c.child(node, member, name, seen); failed != nil {
			return failed
		}
	}
	return nil
}
