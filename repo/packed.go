package repo

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/halfpast/halfpast/internal/mq"
)

// packed is messages as one bytea, in the storage format that halfpast.unpack describes.
type packed []*mq.Message

const packedHeaderBytes = 16 + 4 + 4

var errCorrupt = errors.New("stored messages are corrupt")

func packedSize(m *mq.Message) int { return packedHeaderBytes + len(m.Meta) + len(m.Body) }

func (p packed) appendTo(buf []byte) []byte {
	size := 0
	for _, m := range p {
		size += packedSize(m)
	}
	buf = slices.Grow(buf, size)
	for _, m := range p {
		buf = binary.BigEndian.AppendUint32(append(buf, m.ID[:]...), uint32(len(m.Meta)))
		buf = binary.BigEndian.AppendUint32(buf, uint32(len(m.Body)))
		buf = append(append(buf, m.Meta...), m.Body...)
	}
	return buf
}

// ScanBytes implements pgtype.BytesScanner. The messages share one copy of src. Only NULL gives nil.
func (p *packed) ScanBytes(src []byte) error {
	if *p = nil; src == nil {
		return nil
	}
	*p = packed{}
	for rest := bytes.Clone(src); len(rest) > 0; {
		if len(rest) < packedHeaderBytes {
			return errCorrupt
		}
		body := packedHeaderBytes + int(binary.BigEndian.Uint32(rest[16:]))
		end := body + int(binary.BigEndian.Uint32(rest[20:]))
		if end > len(rest) {
			return errCorrupt
		}
		*p = append(*p, &mq.Message{ID: uuid.UUID(rest), Meta: rest[packedHeaderBytes:body:body], Body: rest[body:end:end]})
		rest = rest[end:]
	}
	return nil
}
