package handlers

import (
	"net/http"

	"github.com/halfpast/halfpast/internal/api"
	"github.com/halfpast/halfpast/internal/mq"
)

func (s *server) ListTimers(w http.ResponseWriter, r *http.Request, topic string, params api.ListTimersParams) {
	paged(s, w, params.Limit, params.Page, func(page mq.Page) (api.TimerPage, error) {
		return brokerOf(w).Timers(r.Context(), topic, page)
	})
}

func (s *server) GetTimer(w http.ResponseWriter, r *http.Request, topic, timer string) {
	s.ok(w)(brokerOf(w).Timer(r.Context(), topic, timer))
}

func (s *server) MoveTimer(w http.ResponseWriter, r *http.Request, topic, timer string) {
	with(s, w, r, func(in api.TimerMove) { s.ok(w)(brokerOf(w).MoveTimer(r.Context(), topic, timer, in)) })
}

func (s *server) CancelTimer(w http.ResponseWriter, r *http.Request, topic, timer string) {
	s.noContent(w, brokerOf(w).CancelTimer(r.Context(), topic, timer))
}

func (s *server) ListSchedules(w http.ResponseWriter, r *http.Request, topic string, params api.ListSchedulesParams) {
	paged(s, w, params.Limit, params.Page, func(page mq.Page) (api.SchedulePage, error) {
		return brokerOf(w).Schedules(r.Context(), topic, page)
	})
}

func (s *server) PutSchedule(w http.ResponseWriter, r *http.Request, topic, schedule string, params api.PutScheduleParams) {
	withSettings(s, w, r, params.IfNoneMatch, func(in api.ScheduleSettings, mode mq.PutMode) {
		s.put(w)(brokerOf(w).PutSchedule(r.Context(), topic, schedule, in, mode))
	})
}

func (s *server) GetSchedule(w http.ResponseWriter, r *http.Request, topic, schedule string) {
	s.ok(w)(brokerOf(w).Schedule(r.Context(), topic, schedule))
}

func (s *server) PauseSchedule(w http.ResponseWriter, r *http.Request, topic, schedule string) {
	s.ok(w)(brokerOf(w).SetSchedulePaused(r.Context(), topic, schedule, true))
}

func (s *server) ResumeSchedule(w http.ResponseWriter, r *http.Request, topic, schedule string) {
	s.ok(w)(brokerOf(w).SetSchedulePaused(r.Context(), topic, schedule, false))
}

func (s *server) RunSchedule(w http.ResponseWriter, r *http.Request, topic, schedule string, params api.RunScheduleParams) {
	req, err := brokerOf(w).ScheduleRun(r.Context(), topic, schedule)
	if err != nil {
		s.fail(w, err)
		return
	}
	s.publish(w, r, req, params.IdempotencyKey)
}

func (s *server) DeleteSchedule(w http.ResponseWriter, r *http.Request, topic, schedule string) {
	s.noContent(w, brokerOf(w).DeleteSchedule(r.Context(), topic, schedule))
}
