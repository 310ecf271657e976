package repo

import (
	"encoding/binary"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// registerCodecs gives pgx short cuts for the values that make up nearly all that the server sends. It would grow its
// buffer many times for each, and take an array's elements one by one through an interface.
func registerCodecs(types *pgtype.Map) {
	encodeWith(types, pgtype.ByteaOID, packed.appendTo)
	encodeWith(types, pgtype.ByteaArrayOID, func(elements [][]byte, buf []byte) []byte {
		size := 0
		for _, e := range elements {
			size += len(e)
		}
		buf = appendArrayHeader(buf, pgtype.ByteaOID, len(elements), size)
		for _, e := range elements {
			buf = append(binary.BigEndian.AppendUint32(buf, uint32(len(e))), e...)
		}
		return buf
	})
	encodeWith(types, pgtype.Int4ArrayOID, func(elements []int32, buf []byte) []byte {
		buf = appendArrayHeader(buf, pgtype.Int4OID, len(elements), 4*len(elements))
		for _, e := range elements {
			buf = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(buf, 4), uint32(e))
		}
		return buf
	})
}

// appendArrayHeader starts an array of one dimension with no NULL, and makes room for each element after its size.
func appendArrayHeader(buf []byte, element uint32, length, bytes int) []byte {
	const dimensions, hasNull, lowerBound = 1, 0, 1
	header := [...]uint32{dimensions, hasNull, element, uint32(length), lowerBound}
	buf = slices.Grow(buf, 4*(len(header)+length)+bytes)
	for _, word := range header {
		buf = binary.BigEndian.AppendUint32(buf, word)
	}
	return buf
}

// encodeWith has pgx send a T, in the binary format, with the given function. All else is left to its own codec.
func encodeWith[T any](types *pgtype.Map, oid uint32, encode encoder[T]) {
	stock, _ := types.TypeForOID(oid)
	types.RegisterType(&pgtype.Type{Name: stock.Name, OID: oid, Codec: codec[T]{stock.Codec, encode}})
}

type encoder[T any] func(value T, buf []byte) []byte

func (e encoder[T]) Encode(value any, buf []byte) ([]byte, error) { return e(value.(T), buf), nil }

type codec[T any] struct {
	pgtype.Codec
	encode encoder[T]
}

func (c codec[T]) PlanEncode(m *pgtype.Map, oid uint32, format int16, value any) pgtype.EncodePlan {
	if _, ok := value.(T); ok && format == pgtype.BinaryFormatCode {
		return c.encode
	}
	return c.Codec.PlanEncode(m, oid, format, value)
}
