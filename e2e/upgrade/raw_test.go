package upgrade

import "slices"

// rawBytesAreGiven checks the route and the view on what the release stored. It did not keep JSON's indentation.
func (o opened) rawBytesAreGiven() {
	db := connect(o.t, o.node.DatabaseURL)
	var all []string
	for _, id := range value[[]string](db, `SELECT array_agg(id::text) FROM halfpast.messages WHERE topic = 'kinds'`) {
		inView := string(value[[]byte](db, `SELECT raw_bytes FROM halfpast.messages WHERE topic = 'kinds' AND id = $1`, id))
		if got := o.Get("/v1/topics/kinds/messages/" + id + "/raw").Want(200).Body; string(got) != inView {
			o.t.Errorf("the route has %.100q, and the view %.100q", got, inView)
		}
		all = append(all, inView)
	}
	for _, want := range []string{"plain\r\ntext", `{"indented":true}`, "", "null", "\x00\xff\x10\x80"} {
		if !slices.Contains(all, want) {
			o.t.Errorf("no message has the bytes %q", want)
		}
	}
}
