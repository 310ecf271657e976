// Package body makes message bodies ahead of time, so that a run only copies one and stamps an id on it.
//
// Every body is a JSON object that starts {"id":"#0000000042", and has no other '#'. So one search for a byte finds
// the id, also after a system has stored the body as jsonb.
package body

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strings"
)

const (
	prefix   = `{"id":"#`
	idDigits = 10
	// NoID is the id of a message that must not arrive.
	NoID = 9_999_999_999
	// poolSize keeps a repeat out of any batch and any compressor's window.
	poolSize = 4096
)

// Kinds are the names that [New] takes.
var Kinds = []string{"order", "random", "small"}

// Pool is a set of bodies of one kind and size.
type Pool struct {
	Title  string
	Size   int
	bodies [][]byte
}

// New makes the same bodies every time. It panics on a kind that is not in [Kinds].
func New(kind string) *Pool {
	switch kind {
	case "order":
		return fill("order-like JSON, 1 KiB", 1024, order)
	case "random":
		return fill("random text, 1 KiB", 1024, func(r *rand.Rand, size int) string { return `"text":"` + Text(r, size) })
	case "small":
		return fill("order-like JSON, 100 bytes", 100, event)
	}
	panic("no bodies of the kind " + kind)
}

// fill takes fields that end inside a string, which it cuts to make the size exact.
func fill(title string, size int, fields func(r *rand.Rand, size int) string) *Pool {
	p := &Pool{Title: title, Size: size}
	r := rand.New(rand.NewPCG(1, 2))
	for range poolSize {
		text := prefix + strings.Repeat("0", idDigits) + `",` + fields(r, size)
		p.bodies = append(p.bodies, []byte(text[:size-2]+`"}`))
	}
	return p
}

// Stamp writes the body for an id over dst.
func (p *Pool) Stamp(dst []byte, id int) []byte {
	dst = append(dst[:0], p.bodies[id%poolSize]...)
	for i := len(prefix) + idDigits - 1; id > 0; i, id = i-1, id/10 {
		dst[i] = byte('0' + id%10)
	}
	return dst
}

// Index returns where the first body starts in text that holds bodies as they were sent, or -1.
func Index(text []byte) int {
	return max(bytes.IndexByte(text, '#')-len(prefix)+1, -1)
}

// ID returns the id of a body, or -1 if it has none.
func ID(body []byte) int {
	at := bytes.IndexByte(body, '#') + 1
	if at == 0 || len(body) < at+idDigits {
		return -1
	}
	id := 0
	for _, c := range body[at : at+idDigits] {
		if c < '0' || c > '9' {
			return -1
		}
		id = id*10 + int(c-'0')
	}
	return id
}

// Text returns n random letters and digits.
func Text(r *rand.Rand, n int) string {
	const alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"
	text := make([]byte, n)
	for i := range text {
		text[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(text)
}

var (
	statuses  = strings.Fields("created paid packed shipped delivered refunded")
	cities    = strings.Fields("Lisbon Osaka Toronto Nairobi Hamburg Chengdu Austin Lyon Pune Perth Quito Leeds")
	qualities = strings.Fields("Blue Large Steel Organic Wireless Compact Classic Wooden Folding Heavy Woollen Spare")
	products  = strings.Fields("kettle lamp keyboard backpack notebook charger blanket bottle chair speaker jacket tent")
	words     = strings.Fields("please leave the parcel at door with neighbour call before delivery gift wrap after noon")
)

func pick(r *rand.Rand, list []string) string { return list[r.IntN(len(list))] }

func order(r *rand.Rand, size int) string {
	var b strings.Builder
	fmt.Fprintf(&b, `"order_id":"ord_%016x","status":%q,"created_at":"2026-%02d-%02dT%02d:%02d:%02dZ",`,
		r.Uint64(), pick(r, statuses), 1+r.IntN(12), 1+r.IntN(28), r.IntN(24), r.IntN(60), r.IntN(60))
	fmt.Fprintf(&b, `"customer":{"customer_id":%d,"email":"user%d@example.com","phone":"+1555%07d"},`,
		r.IntN(1e7), r.IntN(1e7), r.IntN(1e7))
	fmt.Fprintf(&b, `"shipping":{"street":"%d %s Street","city":%q,"postcode":"%05d","method":"standard"},`,
		r.IntN(999), pick(r, cities), pick(r, cities), r.IntN(1e5))
	fmt.Fprintf(&b, `"payment":{"method":"card","reference":"pay_%012x","currency":"EUR","total":%d.%02d},"items":[`,
		r.Uint64()>>16, r.IntN(2000), r.IntN(100))
	for separator := ""; b.Len() < size-180; separator = "," {
		fmt.Fprintf(&b, `%s{"sku":"SKU-%06d","name":"%s %s","quantity":%d,"unit_price":%d.%02d,"warehouse":%q}`, separator,
			r.IntN(1e6), pick(r, qualities), pick(r, products), 1+r.IntN(5), r.IntN(300), r.IntN(100), pick(r, cities))
	}
	b.WriteString(`],"note":"`)
	for b.Len() < size {
		b.WriteString(pick(r, words) + " ")
	}
	return b.String()
}

func event(r *rand.Rand, size int) string {
	return fmt.Sprintf(`"status":%q,"total":%d.%02d,"city":%q,"order_id":"%s`,
		pick(r, statuses), r.IntN(2000), r.IntN(100), pick(r, cities), Text(r, size))
}
