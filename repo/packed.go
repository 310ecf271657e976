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

// ScanBytes implements pgtype.BytesScanner. Only NULL gives nil. Each message gets a copy of its own bytes, so that a
// reply that holds one message of a row does not keep the whole row in memory.
func (p *packed) ScanBytes(src []byte) error {
	*p = nil
	if src == nil {
		return nil
	}
	*p = packed{}
	for len(src) > 0 {
		if len(src) < packedHeaderBytes {
			return errCorrupt
		}
		metaBytes := int(binary.BigEndian.Uint32(src[16:]))
		bodyBytes := int(binary.BigEndian.Uint32(src[20:]))
		end := packedHeaderBytes + metaBytes + bodyBytes
		if end > len(src) {
			return errCorrupt
		}
		own := slices.Clip(bytes.Clone(src[packedHeaderBytes:end]))
		*p = append(*p, &mq.Message{ID: uuid.UUID(src), Meta: own[:metaBytes:metaBytes], Body: own[metaBytes:]})
		src = src[end:]
	}
	return nil
}
