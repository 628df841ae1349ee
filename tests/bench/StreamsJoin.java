// The benchmark's two-table join as a Kafka Streams foreign-key join.
// usage: java -Drocksdb.cache.mib=MIB StreamsJoin.java inner|left DOMAINS USERS OUTPUT PROPERTY=VALUE...
//
// Written for speed: records are parsed only up to their `after`, and the tables hold only that row's bytes.

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.state.RocksDBConfigSetter;
import org.rocksdb.BlockBasedTableConfig;
import org.rocksdb.Cache;
import org.rocksdb.LRUCache;
import org.rocksdb.Options;

public class StreamsJoin
{
    static final JsonFactory JSON = new JsonFactory();
    static final String NO_USER = "{\"id\":null,\"firstname\":null,\"lastname\":null}";

    public static void main(String[] args)
    {
        Properties settings = new Properties();
        for (String setting : Arrays.copyOfRange(args, 4, args.length))
            settings.put(setting.split("=")[0], setting.split("=")[1]);
        settings.put("rocksdb.config.setter", LargeCache.class);

        StreamsBuilder builder = new StreamsBuilder();
        KTable<byte[], String> domains = table(builder, args[1]), users = table(builder, args[2]);
        KTable<byte[], String> joined = args[0].equals("left")
                                            ? domains.leftJoin(users, StreamsJoin::userKey, StreamsJoin::merge)
                                            : domains.join(users, StreamsJoin::userKey, StreamsJoin::merge);
        joined.toStream().to(args[3], Produced.with(Serdes.ByteArray(), Serdes.String()));

        KafkaStreams streams = new KafkaStreams(builder.build(), settings);
        streams.setStateListener((now, before) -> System.out.println("state " + now));
        streams.start();
    }

    static KTable<byte[], String> table(StreamsBuilder builder, String topic)
    {
        return builder.stream(topic, Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
            .filter((key, value) -> value != null)
            .mapValues(StreamsJoin::after)
            .toTable(Materialized.with(Serdes.ByteArray(), Serdes.String()));
    }

    /** The text of a record's `after`, or null for a delete. */
    static String after(byte[] record)
    {
        try (JsonParser parser = JSON.createParser(record)) {
            parser.nextToken();
            while (true) {
                String name = parser.nextFieldName();
                JsonToken value = parser.nextToken();
                int start = (int)parser.currentTokenLocation().getByteOffset();
                parser.skipChildren();
                if (name.equals("after")) {
                    int length = (int)parser.currentLocation().getByteOffset() - start;
                    return value == JsonToken.VALUE_NULL ? null
                                                         : new String(record, start, length, StandardCharsets.UTF_8);
                }
            }
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    /** Debezium's own key bytes, so that the users' topic needs no repartitioning. */
    static byte[] userKey(String domain)
    {
        int start = domain.indexOf("\"user_id\":") + "\"user_id\":".length();
        return ("{\"id\":" + domain.substring(start, domain.indexOf(',', start)) + "}")
            .getBytes(StandardCharsets.UTF_8);
    }

    /** The domain's members, then the user's except for its id. */
    static String merge(String domain, String user)
    {
        String members = user == null ? NO_USER : user;
        return domain.substring(0, domain.length() - 1) + members.substring(members.indexOf(','));
    }

    /** The default block cache of 50 MB per store holds a small part of the tables. */
    public static class LargeCache implements RocksDBConfigSetter
    {
        static final Cache CACHE = new LRUCache(Long.getLong("rocksdb.cache.mib") << 20);

        @Override public void setConfig(String store, Options options, Map<String, Object> settings)
        {
            options.setTableFormatConfig(((BlockBasedTableConfig)options.tableFormatConfig()).setBlockCache(CACHE));
        }

        @Override public void close(String store, Options options)
        {
        }
    }
}
