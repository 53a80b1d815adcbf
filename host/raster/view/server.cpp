// Implements the web map's HTTP server, with its access control and request limits.
#include <httplib.h>
#include <sys/random.h>

#include <fstream>
#include <future>
#include <page_files.hpp>
#include <semaphore>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "raster/view/request_handler.hpp"

namespace tessar::view {
namespace {

using httplib::Request;
using httplib::Response;
using runtime::Json;

constexpr const char* loopback = "127.0.0.1";
constexpr std::size_t max_body_bytes = 256 << 10;
constexpr std::size_t max_path_bytes = 128;
constexpr int max_connections = 64;

/// Returns 128 random bits in hexadecimal, as the access token that each URL path must start with.
std::string generate_token() {
  std::array<std::uint64_t, 2> bits{};
  if (getentropy(bits.data(), sizeof bits) != 0) {
    throw IoError("cannot generate the access token: {}", io::get_errno_message());
  }
  return fmt::format("{:016x}{:016x}", bits[0], bits[1]);
}

/// Returns whether `text` starts with `secret`, in constant time so that timing reveals nothing.
bool has_secret_prefix(std::string_view text, std::string_view secret) {
  int differences = text.size() < secret.size() ? 1 : 0;
  for (std::size_t i = 0; i < std::min(text.size(), secret.size()); ++i) {
    differences |= text[i] ^ secret[i];
  }
  return differences == 0;
}

/// Returns whether the HTTP Host header `host` names the loopback interface. Any port is accepted,
/// because an SSH tunnel may use a different one.
bool is_loopback(std::string_view host) {
  const std::size_t colon = host.rfind(':');
  if (colon != std::string_view::npos &&
      host.find_first_not_of("0123456789", colon + 1) == std::string_view::npos) {
    host = host.substr(0, colon);
  }
  return host == loopback || host == "localhost" || host == "[::1]";
}

/// Returns the embedded HTML, JavaScript or CSS file called `name`, or null if there is none.
const PageFile* find_page_file(std::string_view name) {
  const auto* found = std::ranges::find(page_files, name, &PageFile::name);
  return found != page_files.end() ? found : nullptr;
}

/// Sets `response` to the HTTP `status` and the JSON object `details`, with `message` as "error".
void send_error(Response& response, int status, std::string_view message,
                Json details = Json::object()) {
  details["error"] = format_option_references(message);
  response.status = status;
  response.set_content(runtime::format_json(details), "application/json");
}

/// Authenticates HTTP requests, serves the page's files, and passes the rest to a RequestHandler.
class Server {
 public:
  Server(const ViewOptions& options, Progress& progress)
      : options_(options), handler_(options, progress) {
    const std::string& tiles = options.base_map;
    std::string origin = tiles.substr(0, tiles.find('/', tiles.find("//") + 2));
    if (const std::size_t at = origin.find("{s}"); at != std::string::npos) {
      origin.erase(at, 2)[at] = '*';
    }
    http_.set_default_headers(
        {{"Content-Security-Policy",
          fmt::format("default-src 'self'; img-src 'self' data: {}; frame-ancestors 'none'; "
                      "base-uri 'none'; form-action 'none'",
                      origin)},
         {"Referrer-Policy", "strict-origin"},
         {"X-Content-Type-Options", "nosniff"},
         {"Cache-Control", "no-store"}});
    // Keep-alive is disabled, because an idle connection would occupy a thread.
    http_.set_keep_alive_max_count(1).set_tcp_nodelay(true).set_payload_max_length(max_body_bytes);
    http_.new_task_queue = [] { return new httplib::ThreadPool(max_connections); };
    // Sets only SO_REUSEADDR. httplib's default, SO_REUSEPORT, lets another process share the port.
    http_.set_socket_options([this](int socket) {
      const int yes = 1;
      setsockopt(socket_ = socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    });
    http_.set_pre_routing_handler([this](const Request& request, Response& response) {
      return validate_request(request, response) ? httplib::Server::HandlerResponse::Unhandled
                                                 : httplib::Server::HandlerResponse::Handled;
    });
    http_.Get(".*", wrap_handler(&Server::handle_get))
        .Post(".*", wrap_handler(&Server::handle_post));
  }

  /// Listens on the loopback interface until `progress` throws an interrupt.
  void serve_requests(Progress& progress,
                      const std::function<void(const std::string&)>& announce_url) {
    const int port = options_.port == 0 ? http_.bind_to_any_port(loopback)
                     : http_.bind_to_port(loopback, options_.port) ? options_.port
                                                                   : -1;
    if (port < 0) {
      throw IoError("cannot listen on port {}: {}; choose another with {}", options_.port,
                    io::get_errno_message(), option_reference("port"));
    }
    listen(socket_, SOMAXCONN);  // httplib's own backlog is only five connections.
    progress.defer_interrupts();
    const auto listener = std::async(std::launch::async, [&] { http_.listen_after_bind(); });
    const auto has_ended = [&] {
      return listener.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready;
    };
    const auto stop = [&] {
      for (stopping_ = true; !has_ended();) http_.stop();
    };
    try {
      announce_url(fmt::format("http://{}:{}{}", loopback, port, root_path_));
      while (!has_ended()) progress.report_progress(0);
    } catch (const Error&) {
      stop();
      throw;
    } catch (...) {
      return stop();  // An interrupt is the normal way to stop the server.
    }
    throw IoError("the server has stopped listening");
  }

 private:
  /// Thrown when a request times out or is superseded, or the server stops. It becomes HTTP 503.
  struct RequestAborted : Error {
    using Error::Error;
  };

  /// Aborts a request that exceeds the timeout, or whose page has changed to another expression.
  class RequestMonitor final : public Progress {
   public:
    RequestMonitor(Server& server, const Json& body)
        : server_(server), page_id_(body.value("page", 0.0)), generation_(body.value("turn", 0.0)) {
      const std::scoped_lock lock(server_.mutex_);
      constexpr std::size_t max_pages = 1000;
      if (server_.latest_generations_.size() > max_pages) server_.latest_generations_.clear();
      double& latest = server_.latest_generations_[page_id_];
      latest = std::max(latest, generation_);
    }

    void report_progress(double /*fraction*/) override {
      if (stopwatch_.get_seconds() > server_.options_.timeout_seconds) {
        throw RequestAborted("the request took over {:g} s; run the job for an area, or raise {}",
                             server_.options_.timeout_seconds, option_reference("timeout"));
      }
      const std::scoped_lock lock(server_.mutex_);
      if (server_.stopping_ || server_.latest_generations_[page_id_] > generation_) {
        throw RequestAborted("the request was superseded or cancelled");
      }
    }

   private:
    Server& server_;
    double page_id_;
    double generation_;
    Stopwatch stopwatch_;
  };

  /// Checks the headers before the body is read. Returns false after it sets an error response.
  bool validate_request(const Request& request, Response& response) const {
    const std::string host = request.get_header_value("Host");
    const bool is_cross_origin =
        request.has_header("Origin") && request.get_header_value("Origin") != "http://" + host;
    // Detects a body that would bypass httplib's size limit, which applies only to an uncompressed
    // body with a Content-Length.
    const bool unbounded = request.method == "POST" && (!request.has_header("Content-Length") ||
                                                        request.has_header("Transfer-Encoding") ||
                                                        request.has_header("Content-Encoding"));
    if (!is_loopback(host) || is_cross_origin) {
      send_error(response, 403, "the map answers only its own page, on this machine");
    } else if (!has_secret_prefix(request.path, root_path_)) {
      send_error(response, 403, "open the whole address that raster-calc view has printed");
    } else if (request.path.size() > max_path_bytes ||
               (request.method != "GET" && request.method != "POST")) {
      send_error(response, 404, "there is no such page");
    } else if (unbounded || std::strtoull(request.get_header_value("Content-Length").c_str(),
                                          nullptr, 10) > max_body_bytes) {
      send_error(response, 413,
                 fmt::format("a request has a stated length of at most {} bytes", max_body_bytes));
    } else {
      return true;
    }
    return false;
  }

  /// Adapts `handler` to httplib: strips the token from the path, and maps exceptions to statuses.
  httplib::Server::Handler wrap_handler(void (Server::*handler)(const std::string&, const Request&,
                                                                Response&)) {
    return [this, handler](const Request& request, Response& response) {
      try {
        (this->*handler)(request.path.substr(root_path_.size()), request, response);
      } catch (const ExpressionError& error) {
        send_error(response, 400, error.what(), {{"line", error.line}, {"column", error.column}});
      } catch (const RequestAborted& error) {
        send_error(response, 503, error.what());
      } catch (const Error& error) {
        send_error(response, 400, error.what());
      } catch (const Json::exception&) {
        send_error(response, 400, "the request has invalid JSON, or a missing or mistyped field");
      } catch (const std::exception& error) {
        send_error(response, 500, error.what());
      }
    };
  }

  /// Serves a file of the page, or a finished job's GeoTIFF if `name` is result-ID.tif.
  void handle_get(const std::string& name, const Request& /*request*/, Response& response) {
    if (name.starts_with("result-") && name.ends_with(".tif")) {
      const auto path = handler_.get_downloads().get_output_path(
          static_cast<int>(std::strtol(name.c_str() + name.find('-') + 1, nullptr, 10)));
      const auto file = std::make_shared<std::ifstream>(*path, std::ios::binary);
      response.set_header("Content-Disposition", "attachment");
      response.set_content_provider(
          file_size(*path), "image/tiff",
          [path, file](std::size_t offset, std::size_t length, httplib::DataSink& sink) {
            std::string bytes(std::min<std::size_t>(length, 1 << 20), '\0');
            return file->seekg(static_cast<std::streamoff>(offset))
                       .read(bytes.data(), std::ssize(bytes)) &&
                   sink.write(bytes.data(), bytes.size());
          });
      return;
    }
    const PageFile* file = find_page_file(name.empty() ? "index.html" : name);
    if (file == nullptr) return send_error(response, 404, "there is no such page");
    const char* type = name.ends_with(".js")    ? "text/javascript"
                       : name.ends_with(".css") ? "text/css"
                                                : "text/html";
    send_body(response, file->text, type);
  }

  /// Parses the JSON body, waits for a compute slot if it needs one, and sends the handler's reply.
  void handle_post(const std::string& endpoint, const Request& request, Response& response) {
    constexpr int max_depth = 4;
    const Json body = Json::parse(request.body, [](int depth, Json::parse_event_t, Json&) {
      if (depth > max_depth) throw UsageError("the request is nested too deep");
      return true;
    });
    RequestMonitor monitor(*this, body);
    // Limiting the number of concurrent computations bounds their memory.
    const bool needs_computation = body.contains("expression");
    while (needs_computation && !compute_slots_.try_acquire_for(std::chrono::milliseconds(20))) {
      monitor.report_progress(0);
    }
    const std::unique_ptr<Semaphore, void (*)(Semaphore*)> slot(
        needs_computation ? &compute_slots_ : nullptr,
        [](Semaphore* semaphore) { semaphore->release(); });
    monitor.report_progress(0);
    std::optional<RequestHandler::Reply> reply = handler_.handle_request(endpoint, body, monitor);
    if (!reply) return send_error(response, 404, "there is no such page");
    send_body(response, std::move(reply->body),
              reply->is_json ? "application/json" : "application/octet-stream");
  }

  /// Sends `body` uncompressed, because compression is slower than a transfer over loopback.
  static void send_body(Response& response, std::string body, const char* type) {
    const std::size_t size = body.size();
    response.set_content_provider(
        size, type,
        [body = std::move(body)](std::size_t offset, std::size_t length, httplib::DataSink& sink) {
          return offset < body.size() &&
                 sink.write(&body[offset], std::min(length, body.size() - offset));
        });
  }

  using Semaphore = std::counting_semaphore<>;

  const ViewOptions& options_;
  RequestHandler handler_;
  std::string root_path_ = '/' + generate_token() + '/';
  Semaphore compute_slots_{get_thread_count() + 1};
  std::mutex mutex_;
  std::map<double, double> latest_generations_;  ///< By page id.
  std::atomic<bool> stopping_ = false;
  int socket_ = -1;
  httplib::Server http_;
};

}  // namespace

void run_view(const ViewOptions& options, const runtime::JobContext& context,
              const std::function<void(const std::string&)>& announce_url) {
  if (options.calc.window) {
    throw UsageError("{} counts cells, which change with the zoom; give {}",
                     option_reference("window"), option_reference("projwin"));
  }
  if (options.ports.empty() && !(options.levels + options.curves).empty()) {
    throw UsageError("{} and {} need {}", option_reference("levels"), option_reference("curves"),
                     option_reference("ports"));
  }
  if (find_page_file("leaflet.js") == nullptr) {
    throw Error(
        "this build has no map, as Leaflet was not found; install libjs-leaflet or set "
        "LEAFLET_DIR, and build again");
  }
  Server(options, context.progress).serve_requests(context.progress, announce_url);
}

}  // namespace tessar::view
