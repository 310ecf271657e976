package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/halfpast/halfpast/client/api"
)

// maxCheckBytes is twice the server's default limit on a prepare, whose messages a check carries.
const maxCheckBytes = 64 << 20

// CheckHandler returns the handler to serve at the producer's check_url. The secret is
// the one in the reply to [api.Client.PutProducer]; a request that it did not sign is a 401.
//
// A check waits up to 5 s for a local transaction that is still open, and then answers
// "unknown". A local transaction that has not begun is rolled back before it can.
func (p *Producer[Tx]) CheckHandler(secret string) (http.Handler, error) {
	verifier, err := standardwebhooks.NewWebhook(strings.TrimSpace(secret))
	if err != nil {
		return nil, fmt.Errorf("the secret of producer %s: %w", p.name, err)
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		payload, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxCheckBytes))
		if err != nil {
			http.Error(w, "the check could not be read: "+err.Error(), http.StatusBadRequest)
			return
		}
		if err := verifier.Verify(payload, r.Header); err != nil {
			http.Error(w, "the signature is refused: "+err.Error(), http.StatusUnauthorized)
			return
		}
		var check api.CheckRequest
		if err := json.Unmarshal(payload, &check); err != nil || check.Producer != p.name || check.TransactionID == "" {
			http.Error(w, "this is not a check for producer "+p.name, http.StatusBadRequest)
			return
		}
		// A test check takes the same path, and so shows that the barrier works.
		outcome, err := p.judge(r.Context(), check.TransactionID)
		if err != nil {
			p.client.log.ErrorContext(r.Context(), "halfpast: a check could not be answered",
				"producer", p.name, "transaction", check.TransactionID, "error", err)
			http.Error(w, "halfpast_barrier could not be read; the producer's log has the cause", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(api.CheckReply{State: string(outcome)}) // a lost reply means another check
	}), nil
}

// Resolve decides, as a check would, every undecided transaction that was prepared at least
// olderThan ago, and returns how many it decided. A producer that the server cannot call
// runs it every minute or so. It also clears transactions that have run out of checks.
//
// Any olderThan is safe, but a short one rolls back transactions that were about to begin.
func (p *Producer[Tx]) Resolve(ctx context.Context, olderThan time.Duration) (int, error) {
	var decided int
	var conflicts []error
	for _, state := range []api.TransactionState{api.TransactionStatePrepared, api.TransactionStateUnresolved} {
		params := api.ListTransactionsParams{State: state, OlderThan: formatDuration(olderThan)}
		for more := true; more; more = params.Page != "" {
			page, err := retry(ctx, p.client, p.client.usual(), func(ctx context.Context) (api.TransactionPage, error) {
				return p.client.api.ListTransactions(ctx, p.name, params)
			})
			if err != nil {
				return decided, errors.Join(append(conflicts, err)...)
			}
			for _, t := range page.Transactions {
				switch done, err := p.resolve(ctx, t.ID); {
				case done:
					decided++
				case hasCode(err, api.ProblemCodeAlreadyDecided), hasCode(err, api.ProblemCodeForbidden):
					conflicts = append(conflicts, err) // it concerns this transaction alone
				case err != nil:
					return decided, errors.Join(append(conflicts, err)...)
				}
			}
			params.Page = page.NextPage
		}
	}
	return decided, errors.Join(conflicts...)
}

func (p *Producer[Tx]) resolve(ctx context.Context, id string) (decided bool, err error) {
	outcome, err := p.judge(ctx, id)
	if outcome != verdictUnknown {
		_, err = p.decide(ctx, id, outcome)
	}
	if err != nil {
		return false, fmt.Errorf("transaction %s: %w", id, err)
	}
	return outcome != verdictUnknown, nil
}
