package system

import (
	"fmt"
	"slices"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/halfpast/halfpast/bench/internal/body"
)

func TestScannerReadsEveryBodyAndReceipt(t *testing.T) {
	t.Parallel()
	pool := body.New("order")
	var ids []int
	s := scanner{bodySize: pool.Size, sink: func(b []byte) { ids = append(ids, body.ID(b)) }}
	err := s.scan(fmt.Appendf(nil,
		`{"messages":[{"receipt":"a","body":%s},{"body":%s,"receipt":"b"}],"offsets":[{"queue":1}],"stale":[]}`,
		pool.Stamp(nil, 7), pool.Stamp(nil, 8)))
	offsets := gjson.GetBytes(s.envelope, "offsets").Raw
	if err != nil || !slices.Equal(ids, []int{7, 8}) || string(s.receipts) != `"a","b",` || offsets != `[{"queue":1}]` {
		t.Errorf("got ids %v, receipts %s, offsets %s and error %v", ids, s.receipts, offsets, err)
	}
}

func TestScannerRefusesAWrongReply(t *testing.T) {
	t.Parallel()
	pool := body.New("small")
	whole := string(pool.Stamp(nil, 1))
	for name, reply := range map[string]string{
		"a shorter body": `{"messages":[{"body":` + whole[:90] + `"},"receipt":"abcdefghijklmnop"}]}`,
		"a cut reply":    `{"messages":[{"receipt":"a","body":` + whole[:50],
		"no receipt":     `{"messages":[{"body":` + whole + `}]}`,
		"no body":        `{"messages":[{"receipt":"a"}]}`,
		"a stale ack":    `{"messages":[],"stale":["a"]}`,
	} {
		s := scanner{bodySize: pool.Size, sink: func([]byte) {}}
		if s.scan([]byte(reply)) == nil {
			t.Errorf("%s passed", name)
		}
	}
}
