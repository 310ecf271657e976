package repo

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/jackc/pgx/v5/pgtype"
)

// byteaArrays is pgx's codec for bytea[], with a short cut for [][]byte in the binary format. Nearly every byte that
// the server moves is in such an array. pgx would grow its buffer many times to send one and allocate each element to
// read one; this allocates once.
type byteaArrays struct{ pgtype.Codec }

func registerByteaArrays(types *pgtype.Map) {
	stock, _ := types.TypeForOID(pgtype.ByteaArrayOID)
	types.RegisterType(&pgtype.Type{Name: stock.Name, OID: stock.OID, Codec: byteaArrays{stock.Codec}})
}

func (c byteaArrays) PlanEncode(m *pgtype.Map, oid uint32, format int16, value any) pgtype.EncodePlan {
	if _, ok := value.([][]byte); ok && format == pgtype.BinaryFormatCode {
		return byteaArrayPlan{}
	}
	return c.Codec.PlanEncode(m, oid, format, value)
}

func (c byteaArrays) PlanScan(m *pgtype.Map, oid uint32, format int16, target any) pgtype.ScanPlan {
	if _, ok := target.(*[][]byte); ok && format == pgtype.BinaryFormatCode {
		return byteaArrayPlan{}
	}
	return c.Codec.PlanScan(m, oid, format, target)
}

// byteaArrayPlan handles arrays of one dimension with no NULL: five 32-bit words (dimensions, whether any is NULL, the
// element type, the length and the lower bound), then each element after its size. A nil element is an empty one.
type byteaArrayPlan struct{}

const arrayHeaderBytes = 20

func (byteaArrayPlan) Encode(value any, buf []byte) ([]byte, error) {
	elements, size := value.([][]byte), arrayHeaderBytes
	for _, e := range elements {
		size += 4 + len(e)
	}
	buf = slices.Grow(buf, size)
	for _, word := range [...]uint32{1, 0, pgtype.ByteaOID, uint32(len(elements)), 1} {
		buf = binary.BigEndian.AppendUint32(buf, word)
	}
	for _, e := range elements {
		buf = append(binary.BigEndian.AppendUint32(buf, uint32(len(e))), e...)
	}
	return buf, nil
}

var errArrayShape = errors.New("a bytea[] is empty, or has a NULL or several dimensions")

func (byteaArrayPlan) Scan(src []byte, target any) error {
	if len(src) < arrayHeaderBytes || binary.BigEndian.Uint64(src) != 1<<32 {
		return errArrayShape
	}
	elements, rest := make([][]byte, binary.BigEndian.Uint32(src[12:])), bytes.Clone(src[arrayHeaderBytes:])
	for i := range elements {
		end := 4 + int(binary.BigEndian.Uint32(rest))
		elements[i], rest = rest[4:end:end], rest[end:]
	}
	*target.(*[][]byte) = elements
	return nil
}
