package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/halfpast/halfpast/client/api"
)

// pageSize is the largest page that the server gives.
const pageSize = 1000

// printer writes results to standard output and notes to standard error. It buffers
// nothing, so what a method has written has left the process.
type printer struct {
	json     bool
	terminal bool
}

func newPrinter(asJSON bool) *printer {
	return &printer{json: asJSON, terminal: term.IsTerminal(int(os.Stdout.Fd()))}
}

func (p *printer) write(text string) error {
	_, err := io.WriteString(os.Stdout, text)
	return err
}

func (p *printer) note(format string, args ...any) {
	fmt.Fprintln(os.Stderr, escape(fmt.Sprintf(format, args...)))
}

func (p *printer) object(value any) error {
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	if p.terminal { // JSON lets some control characters through
		return p.write(escape(strings.TrimSuffix(line.String(), "\n")) + "\n")
	}
	return p.write(line.String())
}

// result prints value for scripts, or a sentence for people.
func (p *printer) result(value any, format string, args ...any) error {
	if p.json {
		return p.object(value)
	}
	return p.write(escape(fmt.Sprintf(format, args...)) + "\n")
}

// done reports a call that has no reply. Scripts have the exit code.
func (p *printer) done(err error, format string, args ...any) error {
	if err != nil || p.json {
		return err
	}
	return p.result(nil, format, args...)
}

// message prints a whole message on one line.
func (p *printer) message(m api.Message) error {
	if p.json {
		return p.object(m)
	}
	return p.result(nil, "%s  %s  %s  %s  %s", cell(m.StoredAt), position(m.Queue, m.Offset), cell(m.Tag), cell(m.Keys), bodyOf(m))
}

// row is the cells of a line in a table.
type row []any

// table aligns rows. Its columns only grow, so it can be rendered a page at a time.
type table struct {
	rows   [][]string
	widths []int
}

// newTable takes the column names, separated by spaces.
func newTable(header string) *table {
	var names row
	for name := range strings.FieldsSeq(header) {
		names = append(names, name)
	}
	t := &table{}
	t.add(names)
	return t
}

func (t *table) add(values row) {
	cells := make([]string, len(values))
	for i, value := range values {
		if cells[i] = cell(value); i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], columnsOf(cells[i]))
	}
	t.rows = append(t.rows, cells)
}

// flush returns the rows added since it was last called.
func (t *table) flush() string {
	var out strings.Builder
	for _, cells := range t.rows {
		last := len(cells) - 1
		for i, text := range cells[:last] {
			out.WriteString(text + strings.Repeat(" ", t.widths[i]-columnsOf(text)+2))
		}
		out.WriteString(cells[last] + "\n")
	}
	t.rows = nil
	return out.String()
}

// section is a table to follow a resource's fields, or nothing if it has no rows.
func section[T any](header string, items []T, cells func(T) row) string {
	if len(items) == 0 {
		return ""
	}
	t := newTable(header)
	for _, item := range items {
		t.add(cells(item))
	}
	return "\n" + t.flush()
}

// detail prints one resource: for people, its fields as name and value, and then the sections.
func (p *printer) detail(value any, fields []row, sections ...string) error {
	if p.json {
		return p.object(value)
	}
	var t table
	for _, field := range fields {
		t.add(field)
	}
	return p.write(t.flush() + strings.Join(sections, ""))
}

// paging is the flag that every list takes.
type paging struct {
	Limit uint `placeholder:"N" help:"Stop after this many. Default: all."`
}

// listing says how to fetch and show one kind of resource.
type listing[T any] struct {
	none   string // the note for an empty list
	header string
	cells  func(T) row
	warn   func(T) []string // optional: notes on an item's trouble, for which a table has no column
	fetch  func(limit int, page string) (items []T, next string, err error)
}

// print follows the pages, and prints each as it comes.
func (l listing[T]) print(p *printer, paging paging) error {
	t, shown := newTable(l.header), uint(0)
	for page, more := "", true; more; more = page != "" && (paging.Limit == 0 || shown < paging.Limit) {
		size := uint(pageSize)
		if paging.Limit > 0 {
			size = min(size, paging.Limit-shown)
		}
		items, next, err := l.fetch(int(size), page)
		if err != nil {
			return err
		}
		if err := l.printPage(p, t, items); err != nil {
			return err
		}
		page, shown = next, shown+uint(len(items))
	}
	if shown == 0 && !p.json && l.none != "" {
		p.note("%s", l.none)
	}
	return nil
}

func (l listing[T]) printPage(p *printer, t *table, items []T) error {
	for _, item := range items {
		if !p.json {
			t.add(l.cells(item))
		} else if err := p.object(item); err != nil {
			return err
		}
	}
	if p.json || len(items) == 0 {
		return nil
	}
	if l.warn != nil {
		defer func() {
			for _, item := range items {
				for _, warning := range l.warn(item) {
					p.note("%s", warning)
				}
			}
		}()
	}
	return p.write(t.flush())
}

// whenSet returns a warning if there is a cause for one.
func whenSet(cause, format string, args ...any) []string {
	if cause == "" {
		return nil
	}
	return []string{fmt.Sprintf(format, args...)}
}
