package metrics

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"golang.org/x/sync/errgroup"

	"github.com/halfpast/halfpast/internal/mq"
	"github.com/halfpast/halfpast/internal/trouble"
	"github.com/halfpast/halfpast/repo"
)

const (
	scrapeTimeout = 5 * time.Second
	// namespaceBudget is how long a scrape goes on to further namespaces. The next one starts with those that it left.
	namespaceBudget = 3 * time.Second
	// maxNamespaceReads is how many it reads at once.
	maxNamespaceReads = 4
)

// Scraper answers scrapes, with the state that each reads from the database.
type Scraper struct {
	metrics *Metrics
	db      *repo.Repo
	trouble *trouble.Reporter
}

// NewScraper returns a scraper.
func NewScraper(m *Metrics, db *repo.Repo, troubles *trouble.Reporter) *Scraper {
	m.registry.MustRegister(connection{db})
	return &Scraper{metrics: m, db: db, trouble: troubles}
}

// Serve answers with the metrics of a namespace. Those of the default one come with the node's own and, if all is set,
// with those of every other. What cannot be read is reported, and the rest is still served.
func (s *Scraper) Serve(w http.ResponseWriter, r *http.Request, namespace string, all bool) {
	ctx, cancel := context.WithTimeout(r.Context(), scrapeTimeout)
	defer cancel()
	err := s.read(ctx, namespace)
	gatherers := prometheus.Gatherers{s.metrics.In(namespace).registry}
	if namespace == mq.DefaultNamespace {
		gatherers[0] = s.metrics
		up := 0.0
		if err == nil {
			up = 1
		}
		s.metrics.databaseUp.Set(up)
		if all && err == nil {
			gatherers = append(gatherers, s.readOthers(ctx)...)
		}
	}
	var gatherer prometheus.Gatherer = gatherers
	if len(gatherers) == 1 { // merging would check and sort every series again
		gatherer = gatherers[0]
	}
	promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := gatherer.Gather()
		s.trouble.Report("metrics", err)
		return families, nil
	}), promhttp.HandlerOpts{DisableCompression: true}).ServeHTTP(w, r)
}

func (s *Scraper) read(ctx context.Context, namespace string) error {
	err := s.metrics.In(namespace).state.read(ctx, s.db.In(namespace), s.db.Namespaces, s.trouble.In(namespace))
	s.trouble.In(namespace).Report("metrics", err)
	return err
}

// readOthers brings the other namespaces' state up to date, and returns their metrics. Nothing changes in a namespace
// that no node has open, so such a one is read only once.
func (s *Scraper) readOthers(ctx context.Context) (gatherers []prometheus.Gatherer) {
	entries, err := s.directory(ctx)
	if err != nil {
		s.trouble.Report("metrics", err)
		return nil
	}
	readAt := map[string]time.Time{}
	for _, e := range entries {
		n := s.metrics.In(e.Name)
		readAt[e.Name] = n.state.readAt()
		gatherers = append(gatherers, n.registry)
	}
	s.forgetAllBut(readAt)

	slices.SortFunc(entries, func(a, b repo.Entry) int { return readAt[a.Name].Compare(readAt[b.Name]) })
	started := time.Now()
	var reads errgroup.Group
	reads.SetLimit(maxNamespaceReads)
	for _, e := range entries {
		if !e.ActiveAt.Before(readAt[e.Name]) && time.Since(started) < namespaceBudget {
			reads.Go(func() error { return s.read(ctx, e.Name) })
		}
	}
	_ = reads.Wait() // they report their own errors
	return gatherers
}

// directory returns every namespace but the default one.
func (s *Scraper) directory(ctx context.Context) (all []repo.Entry, err error) {
	err = eachPage(func(page mq.Page) (*string, error) {
		entries, next, err := s.db.Namespaces.List(ctx, page)
		all = append(all, entries...)
		return next, err
	})
	return slices.DeleteFunc(all, func(e repo.Entry) bool { return e.Name == mq.DefaultNamespace }), err
}

// forgetAllBut drops the metrics of the namespaces that have been deleted.
func (s *Scraper) forgetAllBut(existing map[string]time.Time) {
	s.metrics.mu.Lock()
	defer s.metrics.mu.Unlock()
	maps.DeleteFunc(s.metrics.namespaces, func(name string, n *Namespace) bool {
		_, exists := existing[name]
		// One that has never been read may have been created since the directory was.
		return !exists && name != mq.DefaultNamespace && !n.state.readAt().IsZero()
	})
}
