package jsonscan

import (
	"bytes"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
)

const order = `{"id":"#0000000042","order_id":"ord_00ab34cd56ef7890","status":"paid","created_at":"2026-01-02T03:04:05Z",` +
	`"customer":{"customer_id":1234567,"email":"user7@example.com","vip":true,"note":null},"items":[` +
	`{"sku":"SKU-000123","name":"Blue kettle","quantity":2,"unit_price":19.90,"warehouse":"Osaka"},` +
	`{"sku":"SKU-004567","name":"Folding chair","quantity":1,"unit_price":-1.5e+2,"warehouse":"Lyon"}]}`

var seeds = []string{
	order, " [ 1 , { \"a\" :\t[ ] , \"a\" : { } } , false ]\r\n", `"张三 \u00e9 \ud83d\ude00 \" \\ \/ and some more"`,
	``, `0`, `-0.0E-0`, `01`, `-`, `1.`, `.5`, `1e`, `1e+`, `-.e`, `+1`, `tru`, `nulll`, `[1,]`, `[,1]`, `{"a":1,}`, `{"a"}`, `{1:1}`, `[}`,
	`"\ud800"`, `"\udc00\ud800"`, `"\x"`, `"\u12"`, `"\`, "\"\xed\xa0\x80\"", "\"\xc0\xaf\"", "\"a\x7f\"", "\f1", "\uFEFF1",
}

func check(t *testing.T, data []byte) {
	t.Helper()
	const levels = 10_000 // jsontext's own limit
	end := Value(data, Space(data, 0), levels)
	got := end >= 0 && Space(data, end) == len(data)
	if want := jsontext.Value(data).IsValid(jsontext.AllowDuplicateNames(true)); got != want {
		t.Fatalf("%q: valid is %t, and jsontext says %t", data, got, want)
	}
}

func FuzzValue(f *testing.F) {
	for _, seed := range seeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(check)
}

func TestEveryChangeOfOneByte(t *testing.T) {
	for _, seed := range seeds {
		for at := range len(seed) {
			check(t, []byte(seed[:at]))
			check(t, []byte(seed[:at]+seed[at+1:]))
			changed := []byte(seed)
			for c := range 256 {
				changed[at] = byte(c)
				check(t, changed)
			}
		}
	}
}

func TestLevels(t *testing.T) {
	data := []byte(strings.Repeat(`[{"a":`, 4) + `1` + strings.Repeat(`}]`, 4))
	if end := Value(data, 0, 8); end != len(data) {
		t.Errorf("8 levels within 8: got %d, want %d", end, len(data))
	}
	for levels := range 8 {
		if end := Value(data, 0, levels); end != TooDeep {
			t.Errorf("8 levels within %d: got %d, want TooDeep", levels, end)
		}
	}
}

func BenchmarkValue(b *testing.B) {
	data := []byte("[" + strings.Repeat(order+",", 99) + order + "]")
	b.Run("jsonscan", func(b *testing.B) {
		b.SetBytes(int64(len(data)))
		for b.Loop() {
			Value(data, 0, 8)
		}
	})
	b.Run("jsontext", func(b *testing.B) {
		b.SetBytes(int64(len(data)))
		dec := new(jsontext.Decoder)
		for b.Loop() {
			dec.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
			_, _ = dec.ReadValue()
		}
	})
}
