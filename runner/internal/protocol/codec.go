package protocol

import (
	"encoding"
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
)

// The encoding is each field in order, without names. JSON and gob would spend a tenth of
// a launch on building their type caches, and a process sends its few messages only once.

var errMalformed = errors.New("malformed message")

// Encode returns the bytes of a struct whose fields are all exported.
func Encode[T any](value *T) []byte { return appendValue(nil, reflect.ValueOf(value).Elem()) }

// Decode reads what [Encode] wrote. The result's byte slices share memory with data.
func Decode[T any](data []byte) (*T, error) {
	value, d := new(T), decoder{data: data}
	if d.value(reflect.ValueOf(value).Elem()); d.broken || len(d.data) > 0 {
		return nil, errMalformed
	}
	return value, nil
}

// Frame is [Encode] with the length in front, so that several values can share a stream.
func Frame[T any](value *T) []byte { return frame(value, 0) }

// frame allocates room for a number of bytes at once.
func frame[T any](value *T, room int) []byte {
	out := appendValue(make([]byte, 4, 4+room), reflect.ValueOf(value).Elem())
	binary.LittleEndian.PutUint32(out, uint32(len(out)-4))
	return out
}

// Unframe decodes the complete frames at the start of data.
func Unframe[T any](data []byte) (values []*T) {
	for len(data) >= 4 && int(binary.LittleEndian.Uint32(data)) <= len(data)-4 {
		end := 4 + binary.LittleEndian.Uint32(data)
		value, err := Decode[T](data[4:end])
		if err != nil {
			break
		}
		values, data = append(values, value), data[end:]
	}
	return values
}

// opaque is a struct with unexported fields, such as an address.
type opaque interface {
	encoding.BinaryAppender
	encoding.BinaryUnmarshaler
}

func asOpaque(v reflect.Value) (opaque, bool) {
	if v.NumField() == 0 || v.Field(0).CanSet() {
		return nil, false
	}
	return reflect.TypeAssert[opaque](v.Addr())
}

func appendValue(out []byte, v reflect.Value) []byte {
	switch kind := v.Kind(); {
	case v.CanInt():
		return binary.AppendVarint(out, v.Int())
	case v.CanUint():
		return binary.AppendUvarint(out, v.Uint())
	case kind == reflect.String:
		return append(binary.AppendUvarint(out, uint64(v.Len())), v.String()...)
	case kind == reflect.Struct:
		if o, ok := asOpaque(v); ok {
			// Addresses and real times never fail.
			data, _ := o.AppendBinary(nil)
			return append(binary.AppendUvarint(out, uint64(len(data))), data...)
		}
		for i := range v.NumField() {
			out = appendValue(out, v.Field(i))
		}
		return out
	// A nil slice and an empty one have different meanings.
	case v.IsZero():
		return append(out, 0)
	}
	out = append(out, 1)
	switch v.Kind() {
	case reflect.Bool:
	case reflect.Pointer:
		out = appendValue(out, v.Elem())
	case reflect.Slice:
		if out = binary.AppendUvarint(out, uint64(v.Len())); v.Type().Elem().Kind() == reflect.Uint8 {
			return append(out, v.Bytes()...)
		}
		for i := range v.Len() {
			out = appendValue(out, v.Index(i))
		}
	case reflect.Map:
		out = binary.AppendUvarint(out, uint64(v.Len()))
		for key, value := range v.Seq2() {
			out = appendValue(appendValue(out, key), value)
		}
	default:
		panic(fmt.Sprintf("a message holds a %s", v.Type()))
	}
	return out
}

type decoder struct {
	data   []byte
	broken bool
}

func (d *decoder) number() uint64 {
	value, size := binary.Uvarint(d.data)
	if size <= 0 {
		d.broken = true
		return 0
	}
	d.data = d.data[size:]
	return value
}

// length reads a count of things that each take a byte or more.
func (d *decoder) length() int {
	if n := d.number(); n <= uint64(len(d.data)) {
		return int(n)
	}
	d.broken = true
	return 0
}

func (d *decoder) bytes() []byte {
	n := d.length()
	taken := d.data[:n:n]
	d.data = d.data[n:]
	return taken
}

func (d *decoder) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case v.CanInt():
		zigzag := d.number()
		v.SetInt(int64(zigzag>>1) ^ -int64(zigzag&1))
	case v.CanUint():
		v.SetUint(d.number())
	case kind == reflect.String:
		v.SetString(string(d.bytes()))
	case kind == reflect.Struct:
		if o, ok := asOpaque(v); ok {
			d.broken = o.UnmarshalBinary(d.bytes()) != nil || d.broken
			return
		}
		for i := range v.NumField() {
			d.value(v.Field(i))
		}
	case d.number() == 0:
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(v.Elem())
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for range d.length() {
			key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			d.value(key)
			d.value(value)
			v.SetMapIndex(key, value)
		}
	case v.Type().Elem().Kind() == reflect.Uint8:
		v.SetBytes(d.bytes())
	default:
		n := d.length()
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			d.value(v.Index(i))
		}
	}
}
