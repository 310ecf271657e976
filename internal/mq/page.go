package mq

import "encoding/base64"

// Page is a request for one page of a list.
type Page struct {
	Limit int
	After PageKey // zero for the first page
	Bytes int     // the most that its items may take in a reply
}

// PageKey is the sort key of the last item of a page. Each list uses the parts that it needs.
type PageKey struct {
	N    [3]int64
	Text string
}

// Token returns the key as users see it.
func (k PageKey) Token() *string {
	return new(base64.RawURLEncoding.EncodeToString(append(appendNumbers(nil, k.N[:]...), k.Text...)))
}

// ParsePage reads the limit and page parameters.
func (l *Limits) ParsePage(limit *int, token *string) (Page, error) {
	page := Page{Limit: DefaultPage, Bytes: l.ReplyBytes}
	if limit != nil {
		page.Limit = *limit
	}
	if text := Deref(token); text != "" {
		rest, ok := readToken(text, page.After.N[:])
		page.After.Text = string(rest)
		if !ok || CheckText("page", page.After.Text, 2*MaxNameBytes+1) != nil {
			return page, Invalid("page", "%s is not a page token; send next_page of the previous reply, whole", Quote(text))
		}
	}
	return page, CheckRange("limit", page.Limit, 1, MaxPage)
}

// PageFill fills a page up to its limits. Every list is cut by it: offer the items in order, and one more than the
// page may take if there is one.
type PageFill[T any] struct {
	Items []T

	page  Page
	bytes int
	last  PageKey
	full  bool
}

// NewPageFill starts an empty page.
func NewPageFill[T any](page Page) *PageFill[T] { return &PageFill[T]{page: page} }

// Add puts an item on the page, and reports whether it fitted. The first always fits, or the list could never be read.
func (f *PageFill[T]) Add(item T, key PageKey, bytes int) bool {
	f.bytes += bytes
	tooLarge := len(f.Items) > 0 && f.bytes > f.page.Bytes
	f.full = f.full || tooLarge || len(f.Items) == f.page.Limit
	if f.full {
		return false
	}
	f.Items = append(f.Items, item)
	f.last = key
	return true
}

// Full reports whether an item has been turned away, so that there is a next page.
func (f *PageFill[T]) Full() bool { return f.full }

// Next returns the token of the next page, or nil if this is the last.
func (f *PageFill[T]) Next() *string {
	if !f.full {
		return nil
	}
	return f.last.Token()
}

// Fill fills a page from items that are already at hand, and too small for their bytes to matter.
func Fill[T any](items []T, page Page, key func(T) PageKey) (onPage []T, next *string) {
	fill := NewPageFill[T](page)
	for _, item := range items {
		fill.Add(item, key(item), 0)
	}
	return fill.Items, fill.Next()
}
