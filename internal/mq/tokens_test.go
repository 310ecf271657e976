package mq

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/halfpast/halfpast/internal/api"
)

func wantInvalid(t *testing.T, err error, field string) {
	t.Helper()
	if e, ok := errors.AsType[*Error](err); !ok || e.Code != api.ProblemCodeInvalid || e.Field != field {
		t.Fatalf("got %#v, want the field %q refused as invalid", err, field)
	}
}

// addTokenSeeds adds a token as it is issued, and as it may come back.
func addTokenSeeds(f *testing.F, token string) {
	overflow := strings.Repeat("_", 40)
	for _, seed := range []string{token, " " + token + "\r\n", token[:len(token)/2], token + "AA", token + "=", "", "null", "张三", overflow} {
		f.Add(seed)
	}
}

func FuzzParseCursor(f *testing.F) {
	addTokenSeeds(f, string((&Cursor{TopicID: 7, Stamp: someTime, Offsets: []int64{0, 300, 1 << 40}}).Append(nil)))
	f.Fuzz(func(t *testing.T, text string) {
		c, err := ParseCursor("cursor", text)
		if err != nil {
			wantInvalid(t, err, "cursor")
			return
		}
		if len(c.Offsets) == 0 || len(c.Offsets) > MaxQueues || slices.Min(c.Offsets) < 0 || c.TopicID < 0 || c.Stamp.Year() > 9999 {
			t.Fatalf("took a cursor that is out of range: %+v", c)
		}
		if again, err := ParseCursor("cursor", string(c.Append(nil))); err != nil || !reflect.DeepEqual(again, c) {
			t.Fatalf("%+v came back as %+v, %v", c, again, err)
		}
	})
}

func FuzzParseReceipts(f *testing.F) {
	addTokenSeeds(f, Receipt{GroupID: 7, Queue: 63, Offset: 300, Token: someTime.UnixMicro(), Consumer: "worker-1"}.String())
	limits := DefaultLimits()
	f.Fuzz(func(t *testing.T, text string) {
		got, err := limits.ParseReceipts("receipts", []string{text})
		if err != nil {
			wantInvalid(t, err, "receipts")
			return
		}
		r := got[0]
		if r.Queue < 0 || r.Queue >= MaxQueues || r.Offset < 0 || r.Token <= 0 || len(r.Consumer) > MaxNameBytes {
			t.Fatalf("took a receipt that is out of range: %+v", r)
		}
		// However it is spelt, a receipt that is sent twice counts once.
		if again, err := limits.ParseReceipts("receipts", []string{r.String(), text}); err != nil || !slices.Equal(again, got) {
			t.Fatalf("%q and %q came back as %+v, %v; want one receipt", r, text, again, err)
		}
	})
}

func FuzzParsePage(f *testing.F) {
	addTokenSeeds(f, *PageKey{N: [3]int64{someTime.UnixMicro(), 3, 300}, Text: "orders/billing"}.Token())
	f.Fuzz(func(t *testing.T, text string) {
		page, err := new(DefaultLimits()).ParsePage(nil, &text)
		if err != nil {
			wantInvalid(t, err, "page")
			return
		}
		if slices.Min(page.After.N[:]) < 0 || CleanText(page.After.Text, math.MaxInt) != page.After.Text {
			t.Fatalf("took a key that PostgreSQL cannot compare: %+v", page.After)
		}
		if again, err := new(DefaultLimits()).ParsePage(nil, page.After.Token()); err != nil || again != page {
			t.Fatalf("%+v came back as %+v, %v", page, again, err)
		}
	})
}

// FuzzIssuedTokens goes the other way: whatever the server can issue, it takes back.
func FuzzIssuedTokens(f *testing.F) {
	f.Add(uint64(0), uint64(0), uint64(0), uint8(0), uint8(0))
	f.Add(uint64(7), uint64(300), uint64(someTime.UnixMicro()), uint8(3), uint8(8))
	f.Add(uint64(1<<53-1), uint64(1<<53-1), uint64(1<<53-1), uint8(MaxQueues-1), uint8(MaxNameBytes))
	limits := DefaultLimits()
	f.Fuzz(func(t *testing.T, a, b, c uint64, q, length uint8) {
		id, offset, micros := int64(a%(1<<53)), int64(b%(1<<53)), max(int64(c%(1<<53)), 1)
		queue, name := int(q%MaxQueues), strings.Repeat("w", int(length%(MaxNameBytes+1)))

		receipt := Receipt{GroupID: id, Queue: queue, Offset: offset, Token: micros, Consumer: name}
		if got, err := limits.ParseReceipts("receipts", []string{receipt.String()}); err != nil || got[0] != receipt {
			t.Errorf("%#v came back as %#v, %v", receipt, got, err)
		}
		cursor := Cursor{TopicID: id, Stamp: time.UnixMilli(micros / 1000), Offsets: append(make([]int64, queue), offset)}
		if got, err := ParseCursor("cursor", string(cursor.Append(nil))); err != nil || !reflect.DeepEqual(got, cursor) {
			t.Errorf("%+v came back as %+v, %v", cursor, got, err)
		}
		key := PageKey{N: [3]int64{micros, id, offset}, Text: name + "/" + name}
		if got, err := new(DefaultLimits()).ParsePage(nil, key.Token()); err != nil || got.After != key {
			t.Errorf("%+v came back as %+v, %v", key, got.After, err)
		}
	})
}
