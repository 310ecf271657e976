package handlers

import (
	"net/http"

	"github.com/halfpast/halfpast/internal/access"
	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/broker"
	"github.com/halfpast/halfpast/internal/mq"
)

func (s *server) PutProducer(w http.ResponseWriter, r *http.Request, producer string, params api.PutProducerParams) {
	withSettings(s, w, r, params.IfNoneMatch, func(in api.ProducerSettings, mode mq.PutMode) {
		s.put(w)(brokerOf(w).PutProducer(r.Context(), producer, in, mode))
	})
}

func (s *server) DeleteProducer(w http.ResponseWriter, r *http.Request, producer string) {
	s.noContent(w, brokerOf(w).DeleteProducer(r.Context(), producer))
}

func (s *server) TestProducer(w http.ResponseWriter, r *http.Request, producer string) {
	s.ok(w)(brokerOf(w).TestProducer(r.Context(), producer))
}

func (s *server) RecheckTransactions(w http.ResponseWriter, r *http.Request, producer string) {
	s.ok(w)(brokerOf(w).Recheck(r.Context(), producer))
}

func (s *server) ListTransactions(w http.ResponseWriter, r *http.Request, producer string, params api.ListTransactionsParams) {
	paged(s, w, params.Limit, params.Page, func(page mq.Page) (api.TransactionPage, error) {
		return brokerOf(w).Transactions(r.Context(), producer, params, page)
	})
}

func (s *server) GetTransaction(w http.ResponseWriter, r *http.Request, producer, id string) {
	s.ok(w)(brokerOf(w).Transaction(r.Context(), producer, id))
}

func (s *server) CommitTransaction(w http.ResponseWriter, r *http.Request, producer, id string) {
	s.ok(w)(brokerOf(w).Decide(r.Context(), producer, id, mq.Committed, callerOf(w).AllowDeciding(producer)))
}

func (s *server) RollbackTransaction(w http.ResponseWriter, r *http.Request, producer, id string) {
	s.ok(w)(brokerOf(w).Decide(r.Context(), producer, id, mq.RolledBack, callerOf(w).AllowDeciding(producer)))
}

func (s *server) CheckTransaction(w http.ResponseWriter, r *http.Request, producer, id string) {
	s.ok(w)(brokerOf(w).CheckNow(r.Context(), producer, id))
}

func (s *server) PrepareTransaction(w http.ResponseWriter, r *http.Request, producer string, params api.PrepareTransactionParams) {
	with(s, w, r, func(in api.NewTransaction) {
		key, err := s.idempotencyKey(r, params.IdempotencyKey)
		if err != nil && in.ID == nil { // beside an id the header means nothing
			s.fail(w, err)
			return
		}
		span, trace := s.tracerOf(w).Publish("prepare", "", traceOf(r), in.Messages)
		prepared, created, err := brokerOf(w).Prepare(r.Context(), broker.PrepareRequest{
			NewTransaction: in, Producer: producer, Trace: trace, Caller: writerOf(w), Idempotency: key,
		})
		span.EndWith(err)
		s.put(w)(prepared, created, err)
	})
}

func (s *server) GetProducer(w http.ResponseWriter, r *http.Request, name string) {
	producer, err := brokerOf(w).Producer(r.Context(), name)
	hideSecrets(&producer, callerOf(w))
	s.ok(w)(producer, err)
}

func (s *server) ListProducers(w http.ResponseWriter, r *http.Request, params api.ListProducersParams) {
	paged(s, w, params.Limit, params.Page, func(page mq.Page) (api.ProducerPage, error) {
		list, err := brokerOf(w).Producers(r.Context(), callerOf(w).Readable(access.Producer), page)
		for i := range list.Producers {
			hideSecrets(&list.Producers[i], callerOf(w))
		}
		return list, err
	})
}

// hideSecrets leaves a caller without admin neither the signing secret nor what a check URL may carry as one.
func hideSecrets(p *api.Producer, caller *access.Principal) {
	if caller.May(api.ActionAdmin, access.Producer, p.Name) {
		return
	}
	p.Secret = nil
	p.CheckURL = mq.NonZero(mq.BareURL(mq.Deref(p.CheckURL)))
}
