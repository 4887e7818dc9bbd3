<!-- One loop in each running lane, 200 m before the site of the accident. SUMO writes nothing to NUL. -->
<additional>
    <inductionLoop id="lane_1" lane="approach_1" pos="-200" period="60" file="NUL"/>
    <inductionLoop id="lane_2" lane="approach_2" pos="-200" period="60" file="NUL"/>
    <inductionLoop id="lane_3" lane="approach_3" pos="-200" period="60" file="NUL"/>
</additional>
