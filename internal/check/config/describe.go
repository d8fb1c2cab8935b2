package config

import (
	"reflect"
	"slices"
	"strconv"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"github.com/sbxc/sbxc/internal/check/inventory"
	"github.com/sbxc/sbxc/lint"
)

// descriptions converts each policy to an HCL value once, and only the attributes that some condition uses.
type descriptions struct {
	used   map[string]*usage
	whole  bool
	values sync.Map
}

// usage is what the conditions need of one attribute of a policy.
type usage struct {
	whole bool
	// ofElements has the attributes that they read of its elements.
	ofElements map[string]bool
}

func (d *descriptions) use(key string, ofElements []string, whole bool) {
	if d.used[key] == nil {
		d.used[key] = &usage{ofElements: map[string]bool{}}
	}
	d.used[key].whole = d.used[key].whole || whole
	for _, attribute := range ofElements {
		d.used[key].ofElements[attribute] = true
	}
}

// valueOf converts as much of a value as is used.
func (u *usage) valueOf(v reflect.Value) cty.Value {
	if u.whole || v.Kind() != reflect.Slice || v.Type().Elem().Kind() != reflect.Struct {
		return valueOf(v)
	}
	fields := slices.DeleteFunc(slices.Clone(fieldsOf(v.Type().Elem())), func(f field) bool { return !u.ofElements[f.key] })
	// The error for a misspelt attribute may name the others.
	if len(fields) < len(u.ofElements) {
		return valueOf(v)
	}
	elements := make([]cty.Value, v.Len())
	for i := range elements {
		elements[i] = objectOf(v.Index(i), fields)
	}
	return cty.TupleVal(elements)
}

func (d *descriptions) of(subject lint.Subject) cty.Value {
	if value, ok := d.values.Load(subject.Policy); ok {
		return value.(cty.Value)
	}
	describe := inventory.DescribeWithoutGuards
	if d.whole || d.used["guards"] != nil {
		describe = inventory.Describe
	}
	described, attributes := reflect.ValueOf(describe(subject)), map[string]cty.Value{}
	for _, f := range fieldsOf(described.Type()) {
		if d.whole {
			attributes[f.key] = valueOf(described.FieldByIndex(f.index))
		} else if u := d.used[f.key]; u != nil {
			attributes[f.key] = u.valueOf(described.FieldByIndex(f.index))
		}
	}
	value := cty.ObjectVal(attributes)
	d.values.Store(subject.Policy, value)
	return value
}

// describedKeys returns the attributes that a condition can use.
func describedKeys() (keys []string) {
	for _, f := range fieldsOf(reflect.TypeFor[inventory.Policy]()) {
		keys = append(keys, f.key)
	}
	return keys
}

// field is a field of a struct, or of one that it embeds, with its JSON key.
type field struct {
	key   string
	index []int
}

var knownFields sync.Map

func fieldsOf(t reflect.Type) (fields []field) {
	if known, ok := knownFields.Load(t); ok {
		return known.([]field)
	}
	for _, f := range reflect.VisibleFields(t) {
		if key := f.Tag.Get("json"); key != "" {
			fields = append(fields, field{key, f.Index})
		}
	}
	knownFields.Store(t, fields)
	return fields
}

// valueOf returns what decoding the JSON of an inventory's value would.
func valueOf(v reflect.Value) cty.Value {
	switch {
	case v.Kind() == reflect.String:
		return cty.StringVal(v.String())
	case v.Kind() == reflect.Bool:
		return cty.BoolVal(v.Bool())
	case v.Kind() == reflect.Slice:
		elements := make([]cty.Value, v.Len())
		for i := range elements {
			elements[i] = valueOf(v.Index(i))
		}
		return cty.TupleVal(elements)
	case v.CanInt():
		return cty.NumberIntVal(v.Int())
	case v.CanUint():
		return cty.NumberUIntVal(v.Uint())
	case v.CanFloat():
		// HCL's 0.1 is nearer to a tenth than the float is.
		return cty.MustParseNumberVal(strconv.FormatFloat(v.Float(), 'f', -1, 64))
	case v.Kind() == reflect.Map:
		attributes := make(map[string]cty.Value, v.Len())
		for key, element := range v.Seq2() {
			attributes[key.String()] = valueOf(element)
		}
		return cty.ObjectVal(attributes)
	}
	return objectOf(v, fieldsOf(v.Type()))
}

func objectOf(v reflect.Value, fields []field) cty.Value {
	attributes := make(map[string]cty.Value, len(fields))
	for _, f := range fields {
		attributes[f.key] = valueOf(v.FieldByIndex(f.index))
	}
	return cty.ObjectVal(attributes)
}
