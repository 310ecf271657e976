package repo

// maxPageBytes cuts short a list whose items may each be large.
const maxPageBytes = 8 << 20

// pageFill counts the rows of a page. Rows past its limits are read and dropped, so that memory stays bounded.
type pageFill struct {
	limit       int
	rows, bytes int
	more        bool
}

// take reports whether a row belongs on the page.
func (p *pageFill) take(bytes int) bool {
	p.more = p.more || p.rows == p.limit || p.bytes >= maxPageBytes
	p.rows, p.bytes = p.rows+1, p.bytes+bytes
	return !p.more
}
