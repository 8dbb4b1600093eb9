"""The Flask application of the marking page. Every URL is prefixed with a secret token."""

import io
from collections.abc import Callable, Sequence
from pathlib import PurePosixPath
from typing import Any

from flask import Blueprint, Flask, Response, abort, request, send_file
from pydantic import ConfigDict, Field, ValidationError

from grader.common.errors import UserError, format_os_error
from grader.common.paths import PACKAGE_DIRECTORY
from grader.common.stored_model import StoredModel
from grader.execution.proxy.supervisor import RunnerStartupError
from grader.gradebook.model.events import Bookmark, Mark, UndoEvent
from grader.gradebook.model.gradebook import Gradebook, GradingTarget
from grader.marking import views
from grader.marking.anonymization import Anonymizer
from grader.marking.answers import SubmissionView
from grader.marking.changes import MarkChange, save_mark_changes
from grader.marking.documents import DocumentRenderer
from grader.marking.figures import FigureRenderer, has_figures
from grader.marking.gradebook_cache import GradebookCache
from grader.marking.groups import build_owner_group, iter_marking_groups
from grader.marking.items import RubricItemsEdit, edit_rubric_items
from grader.marking.presence import MarkerPosition, PresenceTracker
from grader.reports.html import render_marker_comment, render_template
from grader.reports.plain import format_single_line
from grader.submissions.files import compute_file_hashes

_SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
JsonObject = dict[str, Any]


class _PostRequest(StoredModel):
    """The fields common to JSON POST requests: a browser tab's position and its cache version.

    The response contains the changes since `last_event_number` of `epoch`.
    """

    model_config = ConfigDict(allow_inf_nan=False)

    tab: str = Field("", max_length=100)
    marker: str = Field("", max_length=100)
    part: str = ""
    student: str = ""
    epoch: int = 0
    last_event_number: int = Field(default=0, alias="since")


class _SaveMarksRequest(_PostRequest):
    changes: list[MarkChange] = Field(min_length=1)


class _UndoRequest(_PostRequest):
    event_numbers: list[int] = Field(alias="records")
    is_redo: bool = False


class _EditItemsRequest(_PostRequest):
    edit: RubricItemsEdit


class _BookmarkRequest(_PostRequest):
    file_index: int = Field(alias="file")
    page_number: int = Field(ge=1, le=10_000, alias="page")


def create_app(
    cache: GradebookCache,
    token: str,
    document_renderer: DocumentRenderer,
    figure_renderer: FigureRenderer,
    on_change: Callable[[], None],
) -> Flask:
    """Create the application under /`token`/. It calls `on_change` when a request adds an event."""
    app = Flask(__name__, static_url_path=f"/{token}/static")
    app.config.update(TRUSTED_HOSTS=["127.0.0.1", "localhost"], MAX_CONTENT_LENGTH=16 << 20)
    blueprint = Blueprint("marking", __name__, url_prefix=f"/{token}")

    @blueprint.get("/")
    def get_index_page() -> Response:
        return app.send_static_file("index.html")

    @blueprint.get("/page.css")
    def get_shared_stylesheet() -> Response:
        return send_file(PACKAGE_DIRECTORY / "reports" / "templates" / "page.css")

    @app.errorhandler(UserError)
    @app.errorhandler(OSError)
    def handle_error(error: Exception) -> tuple[dict[str, str], int]:
        message = format_os_error(error) if isinstance(error, OSError) else str(error)
        return {"error": message.removesuffix(".")}, 400

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(_SECURITY_HEADERS)
        return response

    _add_class_routes(blueprint, cache)
    _add_submission_routes(blueprint, cache, document_renderer, figure_renderer)
    _add_change_routes(blueprint, cache, on_change)
    app.register_blueprint(blueprint)
    return app


def _get_requested_target(cache: GradebookCache) -> GradingTarget:
    return cache.get_target(request.args["student"], request.args["part"])


def _should_anonymize() -> bool:
    return request.args.get("hide") == "true"


def _get_item_or_404[T](items: Sequence[T], index: int) -> T:
    """Return `items[index]`, or abort with status 404 if `index` is negative or out of range."""
    if not 0 <= index < len(items):
        abort(404)
    return items[index]


def _add_class_routes(blueprint: Blueprint, cache: GradebookCache) -> None:
    """Add the read-only routes for the class, mark histories, groups and comment previews."""

    @blueprint.get("/class")
    def get_class() -> JsonObject:
        with cache.lock_gradebook():
            return views.serialize_class(cache)

    @blueprint.get("/history")
    def get_mark_history() -> list[JsonObject]:
        with cache.lock_gradebook():
            return list(views.serialize_mark_history(cache, _get_requested_target(cache)))

    @blueprint.get("/groups")
    def list_groups() -> list[JsonObject]:
        with cache.lock_gradebook():
            return list(
                views.serialize_group_summaries(
                    cache, _get_requested_target(cache), _should_anonymize()
                )
            )

    @blueprint.get("/group/<group_id>")
    def get_group(group_id: str) -> JsonObject:
        with cache.lock_gradebook():
            owner_group = build_owner_group(cache, _get_requested_target(cache).owner)
            for group in (owner_group, *iter_marking_groups(cache)):
                if group.id == group_id:
                    return views.serialize_group_details(cache, group, _should_anonymize())
        raise UserError("that group no longer exists")

    @blueprint.post("/preview")
    def preview_comment() -> JsonObject:
        return {"html": render_marker_comment(request.get_data(as_text=True)[:20_000])}


def _add_submission_routes(
    blueprint: Blueprint,
    cache: GradebookCache,
    document_renderer: DocumentRenderer,
    figure_renderer: FigureRenderer,
) -> None:
    """Add the routes that render a submission.

    Rendering can be slow, so `cache` is locked only to look up the student and the part.
    """

    def load_requested_submission() -> tuple[Gradebook, GradingTarget, SubmissionView]:
        with cache.lock_gradebook() as gradebook:
            row, part_id = cache.get_row(request.args["student"]), request.args.get("part")
            part = cache.get_part(part_id) if part_id else gradebook.rubric.parts[0]
        submission = SubmissionView(
            row.key,
            cache.store.directory.load_files(
                gradebook.get_attempt_selection(row.owner).submission_files
            ),
            gradebook.rubric,
            Anonymizer(gradebook, row.owner, _should_anonymize()),
            document_renderer,
        )
        return gradebook, GradingTarget(*row, part), submission

    def find_requested_file(file_index: int) -> tuple[SubmissionView, str]:
        _, _, submission = load_requested_submission()
        return submission, _get_item_or_404(sorted(submission.files), file_index)

    @blueprint.get("/answer")
    def get_answer() -> JsonObject:
        gradebook, target, submission = load_requested_submission()
        if target.part.is_written:
            bookmarks = [
                bookmark
                for bookmark in gradebook.events.list_events(Bookmark)
                if bookmark.number not in gradebook.marks.undo_by_event_number
            ]
            html = submission.render_written_part(target.part, bookmarks)
        else:
            html = submission.render_automatic_part(target.part, gradebook.get_result(target.owner))
        return {
            "student": submission.student_key,
            "html": html,
            "figures": has_figures(target.part, submission.files),
            "work": gradebook.get_answer_digest(target.owner, target.part),
        }

    @blueprint.get("/whole")
    def get_submission() -> JsonObject:
        _, target, submission = load_requested_submission()
        return {"html": submission.render_submission(target.part)}

    @blueprint.get("/file/<int:file_index>")
    def download_file(file_index: int) -> Response:
        submission, name = find_requested_file(file_index)
        return send_file(
            io.BytesIO(submission.files[name]),
            mimetype="application/octet-stream",
            as_attachment=True,
            download_name=format_single_line(
                PurePosixPath(submission.anonymizer.anonymize_file_name(name)).name
            ),
        )

    @blueprint.get("/file/<int:file_index>/<int:page_number>")
    def get_page_image(file_index: int, page_number: int) -> Response:
        submission, name = find_requested_file(file_index)
        page = _get_item_or_404(
            document_renderer.render_document(name, submission.files[name]).pages, page_number - 1
        )
        return Response(page.image, mimetype=f"image/{page.image_format}")

    @blueprint.get("/figures")
    def get_figures() -> JsonObject:
        gradebook, target, submission = load_requested_submission()
        try:
            figures, errors = figure_renderer.render_figures(
                gradebook, target.part, submission.files
            )
        except (UserError, RunnerStartupError) as error:
            figures, errors = [], [f"Their code could not be run to draw its figures. {error}"]
        html = render_template(
            "marking/templates/figures.html",
            figures=figures,
            error_messages=errors,
            expects_figures=bool(target.part.figures),
        )
        return {"html": submission.anonymizer.anonymize_html(html)}


def _add_change_routes(
    blueprint: Blueprint, cache: GradebookCache, on_change: Callable[[], None]
) -> None:
    """Add the POST routes that update the markers' positions or append events."""
    presence = PresenceTracker()

    def register_post_route[P: _PostRequest](
        path: str, request_model: type[P]
    ) -> Callable[[Callable[[P], JsonObject]], None]:
        """Return a decorator that serves a handler at `path` and validates with `request_model`.

        The handler runs with `cache` locked. The changed target states and the other markers'
        positions are added to its response.
        """

        def register_handler(handler: Callable[[P], JsonObject]) -> None:
            @blueprint.post(path, endpoint=handler.__name__)
            def handle_request() -> JsonObject:
                try:
                    body = request_model.model_validate(request.get_json())
                except ValidationError as error:
                    raise UserError(f"the {error.errors()[0]['loc'][-1]} is not valid") from None
                with cache.lock_gradebook() as gradebook:
                    previous_event_count = len(gradebook.events.all_events)
                    response, event_count = handler(body), len(cache.gradebook.events.all_events)
                    if event_count > previous_event_count:
                        on_change()
                    return response | {
                        "epoch": cache.epoch,
                        "since": event_count,
                        "states": cache.list_changed_states(body.last_event_number)
                        if body.epoch == cache.epoch
                        else [],
                        "others": [
                            position._asdict()
                            for position in presence.list_other_positions(body.tab)
                        ],
                    }

        return register_handler

    @register_post_route("/live", _PostRequest)
    def record_heartbeat(body: _PostRequest) -> JsonObject:
        presence.update_position(body.tab, MarkerPosition(body.marker, body.part, body.student))
        return {}

    @register_post_route("/leave", _PostRequest)
    def remove_tab(body: _PostRequest) -> JsonObject:
        presence.remove_tab(body.tab)
        return {}

    @register_post_route("/hand_out", _PostRequest)
    def assign_next_answer(body: _PostRequest) -> JsonObject:
        position = MarkerPosition(body.marker, body.part, body.student)
        return {"student": presence.assign_next_answer(cache, body.tab, position)}

    @register_post_route("/marks", _SaveMarksRequest)
    def save_marks(body: _SaveMarksRequest) -> JsonObject:
        result = save_mark_changes(cache, body.changes, body.marker)
        return {"records": result.event_numbers, "clash": result.has_conflict}

    @register_post_route("/undo", _UndoRequest)
    def undo_events(body: _UndoRequest) -> JsonObject:
        events = cache.gradebook.events.all_events
        if not all(
            0 < number <= len(events) and type(events[number - 1]) in (Mark, Bookmark)
            for number in body.event_numbers
        ):
            raise UserError("only a mark or a bookmark can be undone")
        cache.add_events(
            UndoEvent(event_numbers=body.event_numbers, is_redo=body.is_redo, marker=body.marker)
        )
        return {}

    @register_post_route("/items", _EditItemsRequest)
    def edit_items(body: _EditItemsRequest) -> JsonObject:
        return {"records": edit_rubric_items(cache, body.edit, body.marker)}

    @register_post_route("/bookmark", _BookmarkRequest)
    def add_bookmark(body: _BookmarkRequest) -> JsonObject:
        target = cache.get_target(body.student, body.part)
        files = cache.store.directory.load_files(
            cache.gradebook.get_attempt_selection(target.owner).submission_files
        )
        name = _get_item_or_404(sorted(files), body.file_index)
        bookmark = Bookmark(
            file=compute_file_hashes(files)[name], part=target.part.id, page=body.page_number
        )
        cache.add_events(bookmark)
        return {"records": [bookmark.number]}
