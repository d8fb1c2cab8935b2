package protocol

import (
	"math/rand/v2"
	"net/netip"
	"reflect"
	"testing"
	"time"
)

// fill gives every field, however deep, a value, so that a new field of a kind that
// the codec lacks fails here.
func fill(t *testing.T, v reflect.Value, random *rand.Rand) {
	address := netip.AddrFrom4([4]byte{192, 0, 2, byte(random.Uint32())})
	for _, known := range []any{address, netip.AddrPortFrom(address, 443), netip.PrefixFrom(address, 24)} {
		if v.Type() == reflect.TypeOf(known) {
			v.Set(reflect.ValueOf(known))
			return
		}
	}
	switch kind := v.Kind(); {
	case v.CanInt():
		v.SetInt(int64(random.Uint64()))
	case v.CanUint():
		v.SetUint(random.Uint64())
	case kind == reflect.Bool:
		v.SetBool(random.IntN(2) == 0)
	case kind == reflect.String:
		v.SetString("a\xff\x00é"[:random.IntN(6)])
	case v.Type() == reflect.TypeFor[time.Time]():
		v.Set(reflect.ValueOf(time.Unix(random.Int64N(1<<32), random.Int64N(1e9)).UTC()))
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			fill(t, field, random)
		}
	case random.IntN(5) == 0:
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), random)
	case kind == reflect.Slice:
		n := random.IntN(3)
		v.Set(reflect.MakeSlice(v.Type(), n, n))
		for i := range n {
			fill(t, v.Index(i), random)
		}
	case v.Type() == reflect.TypeFor[map[string]string]():
		v.Set(reflect.ValueOf(map[string]string{"/bin": "/usr/bin", "": ""}))
	default:
		t.Fatalf("a message holds a %s", v.Type())
	}
}

func roundTrip[M Message](t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		sent := new(M)
		fill(t, reflect.ValueOf(sent).Elem(), random)
		data := Encode(sent)
		if got, err := Decode[M](data); err != nil || !reflect.DeepEqual(got, sent) {
			t.Fatalf("sent %+v, got %+v, %v", sent, got, err)
		}
		if _, err := Decode[M](data[:random.IntN(len(data))]); err == nil {
			t.Fatal("half a message was accepted")
		}
	}
}

func TestMessagesArriveWhole(t *testing.T) {
	t.Run("launch", roundTrip[Launch])
	t.Run("order", roundTrip[Order])
	t.Run("report", roundTrip[Report])
}
