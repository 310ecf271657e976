package handlers

import (
	"strconv"

	"github.com/halfpast/halfpast/internal/mq"
)

// The busiest replies are put together by hand, so that stored bodies are copied and never encoded again. The tests
// check them against openapi.yaml like all others.

func appendList[T any](dst []byte, items []T, appendItem func([]byte, *T) []byte) []byte {
	dst = append(dst, '[')
	for i := range items {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendItem(dst, &items[i])
	}
	return append(dst, ']')
}

// appendJSON is for the small, plain values in those replies, which cannot fail to encode.
func appendJSON(dst []byte, v any) []byte {
	encoded, _ := mq.Marshal(v)
	return append(dst, encoded...)
}

func appendPublished(dst []byte, p *mq.Published) []byte {
	if p.Offset == nil {
		return appendJSON(dst, p.View())
	}
	dst = mq.AppendID(append(dst, `{"id":"`...), p.ID)
	dst = strconv.AppendInt(append(dst, `","queue":`...), int64(*p.Queue), 10)
	return append(strconv.AppendInt(append(dst, `,"offset":`...), *p.Offset, 10), '}')
}
