#include <random>

#include "base/digest.h"
#include "base/encoding.h"
#include "net/http_server.h"
#include "store/blobs/folder_blobs.h"
#include "store/blobs/s3_blobs.h"
#include "store/minio.h"

namespace sandbar {
namespace {

std::string noise(size_t size) {
  std::mt19937_64 chance(size);
  std::vector<uint64_t> words(size / 8 + 1);
  for (uint64_t& word : words) word = chance();
  return {reinterpret_cast<const char*>(words.data()), size};
}

std::string own_prefix() {
  return to_hex(sha256(testing::UnitTest::GetInstance()->current_test_info()->name()));
}

class BlobContract : public testing::TestWithParam<std::string>, protected LoopDriver {
 protected:
  std::unique_ptr<BlobStore> open_store() {
    if (GetParam() == "Folder") return open_folder_blobs(loop, folder.path()).value();
    return open_s3_blobs(loop, Minio::get().options(own_prefix(), GetParam() == "S3ByPath"))
        .value();
  }
  void put(const std::string& key, std::string bytes) {
    run(put_blob(*store, key, std::move(bytes))).value();
  }
  Result<std::string> get(const std::string& key) { return run(get_blob(*store, key, SIZE_MAX)); }
  std::string keys(const std::string& below, const std::string& after = "", size_t limit = 100) {
    const auto blobs = run(store->list(below, after, limit)).value();
    std::string text;
    for (const BlobInfo& blob : blobs) text += blob.key + " ";
    return text;
  }

  TempDir folder;
  std::unique_ptr<BlobStore> store = open_store();
};

TEST_P(BlobContract, GivesBackWhatWasPut) {
  for (const size_t size : {0U, 1U, 8U << 20U, (16U << 20U) + 1}) {
    const std::string bytes = noise(size);
    put("a/b%20+~=.c", bytes);
    EXPECT_TRUE(get("a/b%20+~=.c").value() == bytes) << size;
    const BlobInfo blob = run(store->stat("a/b%20+~=.c")).value();
    EXPECT_EQ(blob.size, size);
    EXPECT_GT(blob.modified, loop.now() - 1h);
  }
  EXPECT_TRUE(fails(run(get_blob(*store, "a/b%20+~=.c", 10)), Code::kTooLarge));
  for (const char* key : {"a", "a/b", "other"}) {
    EXPECT_TRUE(fails(get(key), Code::kNotFound, key));
    EXPECT_TRUE(fails(run(store->stat(key)), Code::kNotFound, key));
  }
}

TEST_P(BlobContract, ReadsFromAnOffset) {
  put("blob", "0123456789");
  for (const auto& [offset, rest] : {std::pair(7, "789"), {10, ""}, {11, ""}}) {
    const auto reader = run(store->open("blob", offset)).value();
    EXPECT_EQ(reader->size(), 10);
    EXPECT_EQ(run(reader->read()).value(), rest);
    EXPECT_EQ(run(reader->read()).value(), "");
  }
}

TEST_P(BlobContract, ShowsAWriteToOtherReplicasOnlyWhenItIsCommitted) {
  put("a/blob", "old");
  const auto replica = open_store();
  auto abandoned = run(replica->create("a/other")).value();
  const auto writer = run(replica->create("a/blob")).value();
  run(abandoned->write(noise(2 << 20))).value();
  run(writer->write("new")).value();
  abandoned.reset();
  EXPECT_EQ(get("a/blob").value(), "old");
  run(writer->commit()).value();
  EXPECT_EQ(get("a/blob").value(), "new");
  EXPECT_TRUE(fails(run(writer->commit()), Code::kInvalid, "has ended"));
  EXPECT_EQ(keys("a"), "a/blob ");
  if (GetParam() == "Folder") EXPECT_TRUE(std::filesystem::is_empty(folder.path() / ".drafts"));
}

TEST_P(BlobContract, ListsInOrderByPagesAndRemoves) {
  for (const char* key : {"v/b0", "v/b/c+d", "v/a", "v/b-", "v/b/a/x", "v2/a", "u"}) put(key, "");
  EXPECT_EQ(keys("v"), "v/a v/b- v/b/a/x v/b/c+d v/b0 ");
  EXPECT_EQ(keys("v", "v/b-", 2), "v/b/a/x v/b/c+d ");
  EXPECT_EQ(keys("v", "v/b/a/x"), "v/b/c+d v/b0 ");
  EXPECT_EQ(keys("v", "a", 1) + keys("v", "w") + keys("none"), "v/a ");
  EXPECT_TRUE(succeeds(run(remove_blobs(*store, "v"))));
  EXPECT_TRUE(succeeds(run(store->remove("v/a"))));
  EXPECT_EQ(keys("v") + keys("v2"), "v2/a ");
  EXPECT_FALSE(std::filesystem::exists(folder.path() / "v"));
}

TEST_P(BlobContract, RefusesAKeyThatCouldLeadElsewhere) {
  for (const char* key : {"", "/a", "a/", "a//b", "../a", "a/./b", ".drafts/a", "a b", "a?b"}) {
    EXPECT_TRUE(fails(run(store->create(key)), Code::kInvalid)) << key;
    EXPECT_TRUE(fails(run(store->open(key, 0)), Code::kInvalid)) << key;
    EXPECT_TRUE(fails(run(store->remove(key)), Code::kInvalid)) << key;
  }
}

INSTANTIATE_TEST_SUITE_P(Blobs, BlobContract, testing::Values("Folder", "S3ByPath", "S3ByHost"),
                         [](const auto& one) { return one.param; });

class S3Test : public testing::Test, protected LoopDriver {
 protected:
  Result<> put_with(s3::Options chosen) {
    const auto store = open_s3_blobs(loop, std::move(chosen)).value();
    return run(put_blob(*store, "key", "bytes"));
  }

  s3::Options options = Minio::get().options(own_prefix(), true);
};

TEST_F(S3Test, LeavesNoPartsOfAWriteThatWasAbandonedOrCrashed) {
  const auto client = s3::Client::make(loop, options).value();
  const auto uploads = [&](const std::string& key) {
    const s3::Request request{.query = {{"uploads", ""}, {"prefix", own_prefix() + "/" + key}}};
    return s3::elements(run(client->send(request)).value().body, "Upload").size();
  };
  const auto store = open_s3_blobs(loop, options).value();
  auto writer = run(store->create("abandoned")).value();
  run(writer->write(noise((8 << 20) + 1))).value();
  EXPECT_EQ(uploads("abandoned"), 1);
  writer.reset();
  for (int tries = 0; tries < 1000 && uploads("abandoned") > 0; ++tries) ::usleep(10'000);
  EXPECT_EQ(uploads("abandoned"), 0);

  run(client->send({"POST", own_prefix() + "/crashed", {{"uploads", ""}}})).value();
  run(store->sweep(loop.now() - 1h)).value();
  options.prefix += "-another";
  run(open_s3_blobs(loop, options).value()->sweep(loop.now() + 1h)).value();
  EXPECT_EQ(uploads("crashed"), 1);
  run(store->sweep(loop.now() + 1h)).value();
  EXPECT_EQ(uploads("crashed"), 0);
}

TEST_F(S3Test, NamesWhatTheOperatorMustMend) {
  s3::Options wrong = options;
  wrong.credentials.secret = "another";
  EXPECT_TRUE(fails(put_with(wrong), Code::kUnavailable, "SignatureDoesNotMatch"));
  wrong = options;
  wrong.authorities_file.clear();
  EXPECT_TRUE(fails(put_with(wrong), Code::kUnavailable, "certificate"));
  wrong = options;
  wrong.bucket = "absent";  // Which must not pass for a blob that is gone.
  const auto store = open_s3_blobs(loop, wrong).value();
  EXPECT_TRUE(fails(run(store->open("key", 0)), Code::kUnavailable, "NoSuchBucket"));
  EXPECT_TRUE(fails(run(store->stat("key")), Code::kUnavailable, "NoSuchBucket"));
  wrong.credentials = {};
  EXPECT_TRUE(fails(open_s3_blobs(loop, wrong), Code::kInvalid, "AWS_ACCESS_KEY_ID"));
}

TEST_F(S3Test, FollowsASecretAsItChanges) {
  const TempDir secret;
  options.credentials_folder = secret.path();
  write_file(secret.path() / "AWS_ACCESS_KEY_ID", "tester\n").value();
  write_file(secret.path() / "AWS_SECRET_ACCESS_KEY", "expired").value();
  const auto store = open_s3_blobs(loop, options).value();
  EXPECT_TRUE(fails(run(put_blob(*store, "key", "")), Code::kUnavailable));
  write_file(secret.path() / "AWS_SECRET_ACCESS_KEY", options.credentials.secret).value();
  EXPECT_TRUE(succeeds(run(put_blob(*store, "key", ""))));
}

// The faults that a real server does not have on demand.
class S3FaultTest : public testing::Test, protected LoopDriver {
 protected:
  struct Answer {
    int status = 200;
    std::string body;
    size_t withheld = 0;  // Bytes that it promises, and breaks off before.
  };

  S3FaultTest() {
    Fd listener = net::listen({"127.0.0.1", 0}).value();
    const std::string endpoint = "http://" + net::local_address(listener.get()).value().to_string();
    server =
        net::HttpServer::start(loop, std::move(listener), std::bind_front(&S3FaultTest::play, this))
            .value();
    store =
        open_s3_blobs(
            loop,
            {.bucket = "b", .endpoint = endpoint, .credentials = {"a", "b"}, .first_pause = 1ms})
            .value();
  }

  Task<> play(net::Exchange& exchange) {
    std::ignore = co_await exchange.read_body(SIZE_MAX);
    asked.push_back(exchange.request());
    const Answer answer = script.at(std::min(asked.size(), script.size()) - 1);
    net::Headers headers;
    headers.add("ETag", "\"v1\"");
    std::ignore =
        co_await exchange.start(answer.status, headers, answer.body.size() + answer.withheld);
    std::ignore = co_await exchange.write(answer.body);
    if (answer.withheld == 0) {
      std::ignore = co_await exchange.finish();
    } else {
      co_await sleep_for(loop, 20ms);
    }
  }

  std::vector<Answer> script;
  std::vector<net::RequestHead> asked;
  std::unique_ptr<net::HttpServer> server;
  std::unique_ptr<BlobStore> store;
};

TEST_F(S3FaultTest, TriesAgainAFewTimes) {
  script = {{503}, {200, "<Error><Code>InternalError</Code></Error>"}, {200}, {500}};
  EXPECT_TRUE(succeeds(run(put_blob(*store, "key", "bytes"))));
  EXPECT_TRUE(fails(run(put_blob(*store, "key", "bytes")), Code::kUnavailable, "500"));
  EXPECT_EQ(asked.size(), 3 + s3::Client::kMostTries);
  server.reset();
  EXPECT_TRUE(fails(run(put_blob(*store, "key", "bytes")), Code::kUnavailable, "the bucket b at"));
}

TEST_F(S3FaultTest, TellsAFullStore) {
  script = {{507}, {403, "<Error><Code>QuotaExceeded</Code></Error>"}};
  EXPECT_TRUE(fails(run(put_blob(*store, "key", "bytes")), Code::kNoSpace));
  EXPECT_TRUE(fails(run(put_blob(*store, "key", "bytes")), Code::kNoSpace, "QuotaExceeded"));
}

TEST_F(S3FaultTest, TakesUpADownloadWhereItBrokeOff) {
  script = {{200, "0123", 6}, {206, "456789"}};
  EXPECT_EQ(run(get_blob(*store, "key", 100)).value(), "0123456789");
  EXPECT_EQ(asked.back().headers.get("Range"), "bytes=4-");
  EXPECT_EQ(asked.back().headers.get("If-Match"), "\"v1\"");
}

}  // namespace
}  // namespace sandbar
