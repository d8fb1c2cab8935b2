package config

import (
	"reflect"
	"strconv"
	"sync"

	"github.com/zclconf/go-cty/cty"

	"github.com/sbxc/sbxc/internal/check/inventory"
	"github.com/sbxc/sbxc/lint"
)

// descriptions converts each policy to an HCL value once, and only the attributes that some condition uses.
type descriptions struct {
	used   map[string]bool
	whole  bool
	values sync.Map
}

func (d *descriptions) of(subject lint.Subject) cty.Value {
	if value, ok := d.values.Load(subject.Policy); ok {
		return value.(cty.Value)
	}
	described, attributes := reflect.ValueOf(inventory.Describe(subject)), map[string]cty.Value{}
	for _, f := range fieldsOf(described.Type()) {
		if d.whole || d.used[f.key] {
			attributes[f.key] = valueOf(described.FieldByIndex(f.index))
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
	fields := fieldsOf(v.Type())
	attributes := make(map[string]cty.Value, len(fields))
	for _, f := range fields {
		attributes[f.key] = valueOf(v.FieldByIndex(f.index))
	}
	return cty.ObjectVal(attributes)
}
